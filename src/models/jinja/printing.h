#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "models/jinja/value.h"

namespace stoker::models::jinja {

/// This noncharacter is never escaped, so that a caller can use it to follow a text through a template.
inline constexpr std::string_view kGuard = "\uFDD0";

/// Does what Python's `str` does. An undefined value is empty.
std::string to_text(const Value& value);

/// The fields are the arguments of Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string> indent{};
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool sort_keys = false;
};

std::string to_json_text(const Value& value, const JsonStyle& style);

}  // namespace stoker::models::jinja
