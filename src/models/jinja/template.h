#pragma once

#include <ctime>
#include <string>
#include <string_view>

#include "models/jinja/statements.h"

// This folder has the part of Jinja that chat templates use, with the filters and functions that `transformers` adds.

namespace stoker::models::jinja {

/// Holds a compiled template, which threads may share. Each failure is a `TemplateError` that names the line.
class Template {
 public:
  explicit Template(std::string_view source);

  /// `now` is the time that `strftime_now` gives, in UTC.
  std::string render(const Dict& variables, std::time_t now) const;

 private:
  Statement body_;
};

}  // namespace stoker::models::jinja
