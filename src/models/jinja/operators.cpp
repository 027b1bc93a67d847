#include "models/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "io/files/encoding.h"
#include "models/jinja/methods.h"
#include "models/jinja/printing.h"
#include "models/tokenizer/unicode.h"

namespace stoker::models::jinja {
namespace {

bool contains_value(const Value& whole, const Value& part) {
  if (whole.is(Value::Kind::String)) {
    return whole.string().find(part.string()) != std::string::npos;
  }
  if (whole.is(Value::Kind::Dict)) {
    return whole.find(part) != nullptr;
  }
  return whole.is_defined() && std::ranges::find(whole.list(), part) != whole.list().end();
}

Value concatenated(const Value& left, const Value& right) {
  if (left.is(Value::Kind::String)) {
    return left.string() + right.string();
  }
  List items = left.list();
  items.insert(items.end(), right.list().begin(), right.list().end());
  return {std::move(items), left.kind()};
}

Value repeated(const Value& value, int64_t times) {
  const size_t count = value.is_true() ? static_cast<size_t>(std::clamp<int64_t>(times, 0, INT32_MAX)) : 0;
  check_value_size(value.bytes() * count);
  std::string text;
  List items;
  for (size_t i = 0; i < count; ++i) {
    if (value.is_list()) {
      items.insert(items.end(), value.list().begin(), value.list().end());
    } else {
      text += value.string();
    }
  }
  return value.is_list() ? Value(std::move(items)) : Value(std::move(text));
}

double calculate(std::string_view sign, double left, double right) {
  if (sign == "+" || sign == "-") {
    return sign == "+" ? left + right : left - right;
  }
  if (sign == "*" || sign == "**") {
    return sign == "*" ? left * right : std::pow(left, right);
  }
  if (right == 0) {
    throw TemplateError("it divides by zero");
  }
  const double quotient = sign == "/" ? left / right : std::floor(left / right);
  return sign == "%" ? left - (quotient * right) : quotient;
}

Value arithmetic(std::string_view sign, const Value& left, const Value& right) {
  const double result = calculate(sign, left.number(), right.number());
  if (!left.is_whole() || !right.is_whole() || sign == "/" || result != std::floor(result)) {
    return result;
  }
  if (std::max({std::abs(result), std::abs(left.number()), std::abs(right.number())}) >= 0x1p53) {
    throw TemplateError("arithmetic on whole numbers from 2^53 up is not supported");
  }
  return static_cast<int64_t>(result);
}

/// Returns an undefined value if there is no such item.
Value find_item(const Value& value, const Value& key) {
  if (!value.is_defined()) {
    value.refuse_as("a value with attributes");
  }
  if (value.is(Value::Kind::Dict) || value.is(Value::Kind::Namespace)) {
    if (const Value* found = value.find(key)) {
      return *found;
    }
  } else if (key.is_whole() && (value.is_list() || value.is(Value::Kind::String))) {
    const int64_t length = length_of(value);
    if (const int64_t index = key.integer() + (key.integer() < 0 ? length : 0); index >= 0 && index < length) {
      return value.is_list() ? value.list()[static_cast<size_t>(index)] : get_slice(value, index, index + 1, {});
    }
  }
  return Value::undefined(to_text(key));
}

template <class Sequence>
Sequence sliced(const Sequence& items, const Value& start, const Value& stop, const Value& step) {
  const int64_t stride = step.is_given() ? std::clamp<int64_t>(step.integer(), -INT32_MAX, INT32_MAX) : 1;
  if (stride == 0) {
    throw TemplateError("a slice's step is zero");
  }
  const int64_t length = std::ssize(items);
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool is_low) {
    if (!given.is_given()) {
      return is_low ? lowest : lowest + length;
    }
    return std::clamp(given.integer() + (given.integer() < 0 ? length : 0), lowest, lowest + length);
  };
  Sequence result;
  for (int64_t i = bound(start, stride > 0), end = bound(stop, stride < 0); stride > 0 ? i < end : i > end;
       i += stride) {
    result.push_back(items[static_cast<size_t>(i)]);
  }
  return result;
}

}  // namespace

bool is_less(const Value& left, const Value& right) {
  if (left.is_list()) {
    return std::ranges::lexicographical_compare(left.list(), right.list(), is_less);
  }
  return left.is(Value::Kind::String) ? left.string() < right.string() : left.number() < right.number();
}

Value apply_operator(std::string_view sign, const Value& left, const Value& right) {
  if (sign == "==" || sign == "!=") {
    return (left == right) == (sign == "==");
  }
  if (sign == "in" || sign == "not in") {
    return contains_value(right, left) == (sign == "in");
  }
  if (sign.front() == '<' || sign.front() == '>') {
    const bool is_strictly = is_less(sign.front() == '<' ? left : right, sign.front() == '<' ? right : left);
    return is_strictly || (sign.size() == 2 && left == right);
  }
  if (sign == "~") {
    return to_text(left) + to_text(right);
  }
  const auto is_sequence = [](const Value& value) { return value.is_list() || value.is(Value::Kind::String); };
  if (sign == "+" && is_sequence(left)) {
    return concatenated(left, right);
  }
  if (sign == "*" && (is_sequence(left) || is_sequence(right))) {
    return is_sequence(left) ? repeated(left, right.integer()) : repeated(right, left.integer());
  }
  if (sign == "%" && is_sequence(left)) {
    throw TemplateError("formatting with % is not supported");
  }
  return arithmetic(sign, left, right);
}

Value get_attribute(const Value& value, const Value& key) {
  const Value method = find_method(value, key);
  return method.is_defined() ? method : find_item(value, key);
}

Value get_item(const Value& value, const Value& key) {
  const Value item = find_item(value, key);
  return item.is_defined() ? item : get_attribute(value, key);
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is(Value::Kind::String)) {
    return {sliced(value.list(), start, stop, step), value.kind()};
  }
  std::string text;
  for (const char32_t code : sliced(to_code_points(value.string()), start, stop, step)) {
    tokenization::append_character(text, code);
  }
  return text;
}

int64_t length_of(const Value& value) {
  if (value.is(Value::Kind::String)) {
    return std::ranges::count_if(value.string(), [](unsigned char byte) { return (byte & 0xC0U) != 0x80; });
  }
  if (value.is(Value::Kind::Dict)) {
    return std::ssize(value.dict());
  }
  return value.is_defined() ? std::ssize(value.list()) : 0;
}

}  // namespace stoker::models::jinja
