#include "core/json/json_values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <locale>
#include <optional>
#include <sstream>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/suggest.h"
#include "core/messages/text.h"

namespace stoker {
namespace {

using nlohmann::json;

constexpr const char* kNameKey = "name_";

[[noreturn]] void fail(const json& value, std::string_view what, std::string_view expected) {
  throw ArgumentError(fmt::format("{} must be {}, but is {}", what, expected, shorten(dump_json(value))));
}

std::string_view trimmed_text(const json& value) {
  return value.is_string() ? trim(value.get_ref<const std::string&>()) : std::string_view();
}

std::string_view without_plus(std::string_view text) {
  return text.substr(text.starts_with('+') ? 1 : 0);
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t number = 0;
  const char* const first = std::to_address(text.begin());
  const char* const last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(first, last, number);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

/// macOS has no `std::from_chars` for `double`, and `strtod` would follow the host's locale.
std::optional<double> parse_double(std::string_view text) {
  const double sign = text.starts_with('-') ? -1 : 1;
  if (const std::string word = to_lower(text.substr(sign < 0 ? 1 : 0));
      word == "inf" || word == "infinity" || word == "nan") {
    return sign * (word == "nan" ? std::numeric_limits<double>::quiet_NaN() : std::numeric_limits<double>::infinity());
  }
  std::istringstream stream{std::string(text)};
  stream.imbue(std::locale::classic());
  double number = 0;
  // Some standard libraries would also read hexadecimal numbers.
  const bool is_decimal = text.find_first_not_of("0123456789+-.eE") == std::string_view::npos && !text.starts_with('+');
  return is_decimal && stream >> number && stream.eof() ? std::optional(number) : std::nullopt;
}

std::optional<double> to_double(const json& value) {
  return value.is_number() ? value.get<double>() : parse_double(without_plus(trimmed_text(value)));
}

/// Parses JSON that arrives inside a string, such as a flag's value.
json unquote(const json& value, std::string_view what, char opening) {
  const std::string_view text = trimmed_text(value);
  if (!text.starts_with(opening)) {
    return value;
  }
  try {
    return parse_json(text, {.allow_comments = true});
  } catch (const ArgumentError& error) {
    throw ArgumentError(fmt::format("reading {}: {}", what, error.what()));
  }
}

template <class Element>
void read_list(const json& value, std::string_view what, std::vector<Element>& result) {
  json list = unquote(value, what, '[');
  if (list.is_string()) {
    list = split(trimmed_text(list), ", ");
  }
  if (!list.is_array()) {
    fail(value, what, "a list");
  }
  result.clear();
  for (const json& element : list) {
    result.push_back(read_json_as<Element>(element, fmt::format("each element of {}", what)));
  }
}

}  // namespace

json number_to_json(double value) {
  if (std::isnan(value)) {
    return "NaN";
  }
  if (std::isinf(value)) {
    return value > 0 ? "Infinity" : "-Infinity";
  }
  return value;
}

json metrics_to_json(const Metrics& metrics) {
  json object = json::object();
  for (const auto& [name, value] : metrics) {
    const bool is_count = name == "step" && std::isfinite(value);
    object[name] = is_count ? json(std::llround(value)) : number_to_json(value);
  }
  return object;
}

Metrics metrics_from_json(const json& object) {
  Metrics metrics;
  for (const auto& item : object.items()) {
    metrics[item.key()] = read_json_as<double>(item.value(), item.key());
  }
  return metrics;
}

const json& member(const json& object, std::string_view key) {
  const auto found = object.find(key);
  if (found == object.end()) {
    throw ArgumentError(fmt::format("'{}' is missing from {}", key, shorten(dump_json(object))));
  }
  return *found;
}

json spec_to_json(const Spec& spec) {
  if (spec.options.empty()) {
    return spec.name;
  }
  json object = spec.options.json();
  object[kNameKey] = spec.name;
  return object;
}

void read_json(const json& value, std::string_view what, bool& result) {
  const std::string text = value.is_string() ? to_lower(trimmed_text(value)) : dump_json(value);
  if (text == "true" || text == "yes" || text == "on" || text == "1") {
    result = true;
  } else if (text == "false" || text == "no" || text == "off" || text == "0") {
    result = false;
  } else {
    fail(value, what, "true or false");
  }
}

void read_json(const json& value, std::string_view what, int64_t& result) {
  const std::string text = value.is_string() ? std::string(trimmed_text(value)) : dump_json(value);
  if (const auto exact = parse_integer(without_plus(text))) {
    result = *exact;
    return;
  }
  const std::optional<double> number = to_double(value);  // 1e4 and 2.0 are whole numbers too.
  if (!number || std::trunc(*number) != *number || std::abs(*number) > 0x1p53) {
    fail(value, what, "a whole number");
  }
  result = static_cast<int64_t>(*number);
}

void read_json(const json& value, std::string_view what, double& result) {
  const std::optional<double> number = to_double(value);
  if (!number) {
    fail(value, what, "a number, such as 0.001 or 1e-3");
  }
  result = *number;
}

void read_json(const json& value, std::string_view what, std::string& result) {
  if (!value.is_string()) {
    fail(value, what, "a string");
  }
  result = value.get<std::string>();
}

void read_json(const json& value, std::string_view what, std::vector<int64_t>& result) {
  read_list(value, what, result);
}

void read_json(const json& value, std::string_view what, std::vector<double>& result) {
  read_list(value, what, result);
}

void read_json(const json& value, std::string_view what, std::vector<std::string>& result) {
  read_list(value, what, result);
}

void read_json(const json& value, std::string_view what, JsonObject& result) {
  json object = value.is_null() ? json::object() : unquote(value, what, '{');
  if (!object.is_object()) {
    fail(value, what, R"(a JSON object, such as {"name": 1})");
  }
  result = JsonObject::from_json(std::move(object));
}

void read_json(const json& value, std::string_view what, Spec& result) {
  json spec = unquote(value, what, '{');
  if (spec.is_string()) {
    result = Spec(std::string(trimmed_text(spec)), {});
    return;
  }
  if (!spec.is_object() || !spec.contains(kNameKey) || !spec[kNameKey].is_string()) {
    fail(value, what, R"(a name, or an object with its name under "name_")");
  }
  std::string name(trimmed_text(spec[kNameKey]));
  spec.erase(kNameKey);
  result = Spec(std::move(name), JsonObject::from_json(std::move(spec)));
}

size_t read_choice(const json& value, std::string_view what, const std::vector<std::string>& choices) {
  const std::string text = to_lower(trim(read_json_as<std::string>(value, what)));
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) {
    throw ArgumentError(fmt::format("{}: {}", what, unknown_name_message("value", text, choices)));
  }
  return static_cast<size_t>(found - choices.begin());
}

}  // namespace stoker
