#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "models/jinja/deadline.h"
#include "models/jinja/limits.h"
#include "models/jinja/value.h"

namespace stoker::models::jinja {

/// Counts one level of nesting until it ends, and throws at the limit.
class Nested {
 public:
  explicit Nested(int& depth);
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;
  ~Nested() { --depth_; }

 private:
  int& depth_;
};

/// Holds one rendering to its limits.
struct Budget {
  Deadline deadline;
  size_t bytes_made = 0;
  int depth = 0;
  /// This is the line that is being run, for errors.
  int64_t line = 1;

  void spend(size_t bytes);
};

/// Holds the variables of the template, of a macro's call, or of one turn of a loop.
class Scope : public std::enable_shared_from_this<Scope> {
 public:
  explicit Scope(Budget& budget, std::shared_ptr<const Scope> outer = nullptr)
      : budget(budget), outer_(std::move(outer)) {}

  std::shared_ptr<Scope> inner() const { return std::make_shared<Scope>(budget, shared_from_this()); }
  Value get(const std::string& name) const;
  void set(const std::string& name, Value value) { variables_[name] = std::move(value); }

  Budget& budget;

 private:
  std::shared_ptr<const Scope> outer_;
  std::map<std::string, Value> variables_;
};

}  // namespace stoker::models::jinja
