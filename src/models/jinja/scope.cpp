#include "models/jinja/scope.h"

#include <fmt/format.h>

namespace stoker::models::jinja {

Nested::Nested(int& depth) : depth_(depth) {
  if (depth_ >= kMaxNesting) {
    throw TemplateError(fmt::format("it is nested more than {} levels deep", kMaxNesting));
  }
  ++depth_;
}

void Budget::spend(size_t bytes) {
  bytes_made += bytes;
  if (bytes_made > kMaxBytesMade) {
    throw TemplateError(fmt::format("it makes more than the limit of {} bytes", kMaxBytesMade));
  }
  Deadline::check();
}

Value Scope::get(const std::string& name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_.get()) {
    if (const auto found = scope->variables_.find(name); found != scope->variables_.end()) {
      return found->second;
    }
  }
  return Value::undefined(name);
}

}  // namespace stoker::models::jinja
