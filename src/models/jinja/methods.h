#pragma once

#include "models/jinja/value.h"

namespace stoker::models::jinja {

/// Returns Python's method of a text or a dictionary, bound to `self`, or else an undefined value.
Value find_method(const Value& self, const Value& name);

}  // namespace stoker::models::jinja
