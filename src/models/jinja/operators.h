#pragma once

#include <string_view>

#include "models/jinja/value.h"

// These follow Python.

namespace stoker::models::jinja {

/// Takes + - * / // % ** ~, a comparison, "in" or "not in".
Value apply_operator(std::string_view sign, const Value& left, const Value& right);
bool is_less(const Value& left, const Value& right);

/// Both `value.key` and `value[key]` look for a method and for an item, but in opposite orders.
Value get_attribute(const Value& value, const Value& key);
Value get_item(const Value& value, const Value& key);
/// Any of the three bounds may be undefined or none.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);
int64_t length_of(const Value& value);

}  // namespace stoker::models::jinja
