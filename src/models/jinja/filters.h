#pragma once

#include <string>

#include "models/jinja/value.h"

namespace stoker::models::jinja {

// Each of these refuses by name a filter or a test that it lacks.
Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments);
bool passes_test(const std::string& name, const Value& value, const Arguments& arguments);

}  // namespace stoker::models::jinja
