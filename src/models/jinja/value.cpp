#include "models/jinja/value.h"

#include <algorithm>
#include <array>
#include <iterator>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/messages/text.h"
#include "models/jinja/deadline.h"
#include "models/jinja/limits.h"
#include "models/tokenizer/unicode.h"

namespace stoker::models::jinja {

void check_value_size(size_t bytes) {
  if (bytes > kMaxValueBytes) {
    throw TemplateError(fmt::format("a value has more than the limit of {} bytes", kMaxValueBytes));
  }
}

List Arguments::bind(std::string_view function, const std::vector<std::string_view>& names) const {
  if (positional.size() > names.size()) {
    throw TemplateError(
        fmt::format("'{}' takes up to {} arguments here, but got {}", function, names.size(), positional.size()));
  }
  List values = positional;
  values.resize(names.size());
  for (const auto& [name, value] : named) {
    const auto place = static_cast<size_t>(std::ranges::find(names, name.string()) - names.begin());
    if (place == names.size()) {
      throw TemplateError(fmt::format("the argument '{}' of '{}' is not supported", shorten(name.string()), function));
    }
    values[place] = value;
  }
  return values;
}

Value::Value(std::string text) : kind_(Kind::String), bytes_(text.size()) {
  check_value_size(bytes_);
  data_ = std::make_shared<const std::string>(std::move(text));
}

Value::Value(List items, Kind kind) : kind_(kind) {
  for (const Value& item : items) {
    count_content(item);
  }
  data_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict entries, Kind kind) : kind_(kind) {
  for (const auto& [key, value] : entries) {
    count_content(key);
    count_content(value);
  }
  data_ = std::make_shared<Dict>(std::move(entries));
}

Value::Value(Function function, const Value& self)
    : kind_(Kind::Function), data_(std::make_shared<const Function>(std::move(function))) {
  count_content(self);
}

void Value::count_content(const Value& content) {
  if (content.is(Kind::Namespace)) {  // It could then come to hold itself.
    throw TemplateError("a namespace within another value is not supported");
  }
  depth_ = std::max(depth_, content.depth_ + 1);
  if (depth_ > kMaxValueDepth) {
    throw TemplateError(fmt::format("a value is nested more than {} levels deep", kMaxValueDepth));
  }
  bytes_ += sizeof(Value) + content.bytes_;
  check_value_size(bytes_);
}

Value Value::undefined(std::string_view name) {
  Value value(name);
  value.kind_ = Kind::Undefined;
  return value;
}

Value Value::from_json(const nlohmann::ordered_json& json) {
  if (json.is_object()) {
    Dict entries;
    for (const auto& entry : json.items()) {
      entries.emplace_back(entry.key(), from_json(entry.value()));
    }
    return entries;
  }
  if (json.is_array()) {
    List items;
    std::ranges::transform(json.get_ref<const nlohmann::ordered_json::array_t&>(), std::back_inserter(items),
                           from_json);
    return items;
  }
  if (json.is_number()) {
    const bool is_whole = json.is_number_integer() && (!json.is_number_unsigned() || json.get<uint64_t>() <= INT64_MAX);
    return is_whole ? Value(json.get<int64_t>()) : Value(json.get<double>());
  }
  if (json.is_string()) {
    return json.get<std::string>();
  }
  return json.is_boolean() ? Value(json.get<bool>()) : Value(nullptr);
}

bool Value::is_true() const {
  if (is_number()) {
    return number() != 0;
  }
  return is(Kind::Namespace) || is(Kind::Function) || (is_defined() && bytes_ > 0);
}

int64_t Value::integer() const {
  if (!is_whole()) {
    refuse_as("a whole number");
  }
  return std::get<int64_t>(data_);
}

double Value::number() const {
  if (!is_number()) {
    refuse_as("a number");
  }
  return is_whole() ? static_cast<double>(integer()) : std::get<double>(data_);
}

const std::string& Value::string() const {
  if (!is(Kind::String)) {
    refuse_as("a text");
  }
  return *std::get<std::shared_ptr<const std::string>>(data_);
}

const List& Value::list() const {
  if (!is_list()) {
    refuse_as("a list");
  }
  return *std::get<std::shared_ptr<const List>>(data_);
}

const Dict& Value::dict() const {
  if (!is(Kind::Dict) && !is(Kind::Namespace)) {
    refuse_as("a dictionary");
  }
  return *std::get<std::shared_ptr<Dict>>(data_);
}

Value Value::call(const Arguments& arguments) const {
  if (!is(Kind::Function)) {
    refuse_as("a function");
  }
  return (*std::get<std::shared_ptr<const Function>>(data_))(arguments);
}

void Value::set_attribute(const std::string& name, const Value& value) const {
  if (!is(Kind::Namespace)) {
    refuse_as("a namespace");
  }
  Value().count_content(value);
  Dict& entries = *std::get<std::shared_ptr<Dict>>(data_);
  const Value key(name);
  std::erase_if(entries, [&](const auto& entry) { return entry.first == key; });
  entries.emplace_back(key, value);
}

const Value* Value::find(const Value& key) const {
  const auto found =
      std::find_if(dict().rbegin(), dict().rend(), [&](const auto& entry) { return entry.first == key; });
  return found == dict().rend() ? nullptr : &found->second;
}

List Value::items() const {
  List items;
  if (is(Kind::String)) {
    check_value_size(bytes_ * sizeof(Value));
    for (std::string_view rest = string(); !rest.empty();) {
      items.emplace_back(tokenization::take_character(rest));
    }
  } else if (is(Kind::Dict)) {
    std::ranges::transform(dict(), std::back_inserter(items), &Dict::value_type::first);
  } else if (is_defined()) {
    items = list();
  }
  return items;
}

void Value::refuse_as(std::string_view wanted) const {
  if (const auto* name = std::get_if<std::shared_ptr<const std::string>>(&data_); name != nullptr && !is_defined()) {
    throw TemplateError(fmt::format("'{}' is undefined or not supported, where {} is needed", shorten(**name), wanted));
  }
  constexpr std::array kNames = {"an undefined value", "none",        "a boolean", "a whole number",
                                 "a number",           "a text",      "a list",    "a tuple",
                                 "a dictionary",       "a namespace", "a function"};
  throw TemplateError(fmt::format("there is {} where {} is needed", kNames.at(static_cast<size_t>(kind_)), wanted));
}

bool Value::operator==(const Value& other) const {
  if (is_number() && other.is_number()) {
    return is_whole() && other.is_whole() ? integer() == other.integer() : number() == other.number();
  }
  if (kind_ != other.kind_) {
    return false;
  }
  if (!is_given() || data_ == other.data_) {
    return true;
  }
  if (is(Kind::Dict)) {
    return bytes_ == other.bytes_ && std::ranges::all_of(dict(), [&](const auto& entry) {
             Deadline::check();
             const Value* own = other.find(entry.first);
             return own != nullptr && *own == entry.second;
           });
  }
  return is_list() ? list() == other.list() : is(Kind::String) && string() == other.string();
}

}  // namespace stoker::models::jinja
