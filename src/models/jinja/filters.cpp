#include "models/jinja/filters.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/messages/text.h"
#include "models/jinja/deadline.h"
#include "models/jinja/limits.h"
#include "models/jinja/operators.h"
#include "models/jinja/printing.h"

namespace stoker::models::jinja {
namespace {

struct Filter {
  std::vector<std::string_view> parameters;
  Value (*run)(const Value& value, const List& given);
};

Value call_method(const Value& self, const char* name, const List& given = {}) {
  return get_attribute(self, name).call({.positional = given});
}

/// Follows a path such as "function.name". An undefined path gives the value itself.
Value at_path(Value value, const Value& path) {
  if (!path.is(Value::Kind::String)) {
    return path.is_given() ? get_item(value, path) : value;
  }
  for (const std::string& key : split(path.string(), ".")) {
    value = get_item(value, key);
  }
  return value;
}

/// Pairs each item with what it is compared by.
Dict with_keys(const Value& items, const Value& path, const Value& is_case_sensitive) {
  Dict keyed;
  for (const Value& item : items.items()) {
    const Value key = at_path(item, path);
    keyed.emplace_back(key.is(Value::Kind::String) && !is_case_sensitive.is_true() ? call_method(key, "lower") : key,
                       item);
  }
  return keyed;
}

Value sorted_items(const Value& value, const List& given) {
  Dict keyed = with_keys(value, given[2], given[1]);
  const bool reverses = given[0].is_true();
  std::ranges::stable_sort(
      keyed,
      [&](const Value& one, const Value& other) { return is_less(reverses ? other : one, reverses ? one : other); },
      &Dict::value_type::first);
  return call_method(keyed, "values");
}

Value unique_items(const Value& value, const List& given) {
  std::map<std::string, bool> is_seen;
  List kept;
  for (const auto& [key, item] : with_keys(value, given[1], given[0])) {
    if (!std::exchange(is_seen[to_text(List{key})], true)) {
      kept.push_back(item);
    }
  }
  return kept;
}

Value sorted_entries(const Value& value, const List& given) {
  return sorted_items(call_method(value.dict(), "items"), {given[2], given[0], int64_t{given[1] == "value" ? 1 : 0}});
}

Value joined_items(const Value& value, const List& given) {
  List texts;
  for (const Value& item : value.items()) {
    texts.emplace_back(to_text(at_path(item, given[1])));
  }
  return call_method(to_text(given[0]), "join", {Value(std::move(texts))});
}

std::string indentation(const Value& width) {
  return width.is(Value::Kind::String) ? width.string() : apply_operator("*", " ", width).string();
}

Value as_json(const Value& value, const List& given) {
  JsonStyle style{.ensure_ascii = given[0].is_true(), .sort_keys = given[3].is_true()};
  if (given[1].is_given()) {
    style.indent = indentation(given[1]);
    style.item_separator = ",";
  }
  if (given[2].is_given()) {
    style.item_separator = get_item(given[2], int64_t{0}).string();
    style.key_separator = get_item(given[2], int64_t{1}).string();
  }
  return to_json_text(value, style);
}

Value indented(const Value& value, const List& given) {
  const std::string margin = indentation(given[0].is_given() ? given[0] : Value(int64_t{4}));
  std::string text;
  for (size_t index = 0; const Value& line : call_method(value.string(), "split", {Value("\n")}).items()) {
    const bool gets_margin = index == 0 ? given[1].is_true() : line.is_true() || given[2].is_true();
    text.append(index++ > 0 ? "\n" : "").append(gets_margin ? margin : "").append(line.string());
    check_value_size(text.size());
  }
  return text;
}

template <bool AsWhole>
Value as_number(const Value& value, const List& given) {
  Value number = value;
  if (value.is(Value::Kind::String)) {
    std::string_view text = value.string().find_first_of("[{") == std::string::npos ? trim(value.string()) : "";
    while (text.starts_with('0') && text.find_first_of("0123456789", 1) == 1) {  // JSON allows no leading zero.
      text.remove_prefix(1);
    }
    const auto parsed = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
    number = parsed.is_number() ? Value(parsed.get<double>()) : Value();
  }
  if (!number.is_number() || !(std::abs(number.number()) < (AsWhole ? 0x1p63 : INFINITY))) {
    return given[0].is_defined() ? given[0] : as_number<AsWhole>(0.0, given);
  }
  return AsWhole ? Value(static_cast<int64_t>(number.number())) : Value(number.number());
}

Value or_default(const Value& value, const List& given) {
  const Value fallback = given[0].is_defined() ? given[0] : Value("");
  return !value.is_defined() || (given[1].is_true() && !value.is_true()) ? fallback : value;
}

const std::map<std::string_view, Filter>& simple_filters() {
  constexpr auto kLength = [](const Value& own, const List&) { return Value(length_of(own)); };
  constexpr auto kText = [](const Value& own, const List&) { return Value(to_text(own)); };
  static const std::map<std::string_view, Filter> filters = {
      {"abs",
       {{},
        [](const Value& own, const List&) { return apply_operator("*", own, int64_t{own.number() < 0 ? -1 : 1}); }}},
      {"count", {{}, kLength}},
      {"d", {{"default_value", "boolean"}, or_default}},
      {"default", {{"default_value", "boolean"}, or_default}},
      {"dictsort", {{"case_sensitive", "by", "reverse"}, sorted_entries}},
      {"first", {{}, [](const Value& own, const List&) { return get_item(own.items(), int64_t{0}); }}},
      {"float", {{"default"}, as_number<false>}},
      {"indent", {{"width", "first", "blank"}, indented}},
      {"int", {{"default"}, as_number<true>}},
      {"items",
       {{},
        [](const Value& own, const List&) { return call_method(own.is_defined() ? own.dict() : Dict(), "items"); }}},
      {"join", {{"d", "attribute"}, joined_items}},
      {"last", {{}, [](const Value& own, const List&) { return get_item(own.items(), int64_t{-1}); }}},
      {"length", {{}, kLength}},
      {"list", {{}, [](const Value& own, const List&) { return Value(own.items()); }}},
      {"max",
       {{}, [](const Value& own, const List&) { return get_item(sorted_items(own, {true, {}, {}}), int64_t{0}); }}},
      {"min", {{}, [](const Value& own, const List&) { return get_item(sorted_items(own, List(3)), int64_t{0}); }}},
      {"reverse", {{}, [](const Value& own, const List&) { return get_slice(own, {}, {}, int64_t{-1}); }}},
      {"safe", {{}, kText}},
      {"sort", {{"reverse", "case_sensitive", "attribute"}, sorted_items}},
      {"string", {{}, kText}},
      {"tojson", {{"ensure_ascii", "indent", "separators", "sort_keys"}, as_json}},
      {"unique", {{"case_sensitive", "attribute"}, unique_items}}};
  return filters;
}

/// Returns the arguments after the first few, for the filter or the test that those name.
Arguments passed_on(const Arguments& arguments, size_t taken) {
  if (arguments.positional.size() > kMaxValueDepth) {  // Each could name one more level of `map`.
    throw TemplateError(fmt::format("a filter has more than {} arguments", kMaxValueDepth));
  }
  return {get_slice(arguments.positional, static_cast<int64_t>(taken), {}, {}).list(), arguments.named};
}

Value mapped_items(const Value& value, const Arguments& arguments) {
  List results;
  size_t bytes = 0;
  for (const Value& item : value.is_true() ? value.items() : List()) {
    Deadline::check();
    if (arguments.positional.empty()) {
      const List given = arguments.bind("map", {"attribute", "default"});
      const Value found = at_path(item, given[0]);
      results.push_back(found.is_defined() || !given[1].is_given() ? found : given[1]);
    } else {
      results.push_back(apply_filter(arguments.positional[0].string(), item, passed_on(arguments, 1)));
    }
    check_value_size(bytes += results.back().bytes());
  }
  return results;
}

/// Implements select, reject, selectattr and rejectattr.
Value selected_items(const std::string& name, const Value& value, const Arguments& arguments) {
  const size_t test = name.ends_with("attr") ? 1 : 0;
  const Value path = test > 0 ? get_item(arguments.positional, int64_t{0}) : Value();
  List kept;
  std::ranges::copy_if(value.is_true() ? value.items() : List(), std::back_inserter(kept), [&](const Value& item) {
    Deadline::check();
    const Value own = at_path(item, path);
    const bool passes = arguments.positional.size() > test
                            ? passes_test(arguments.positional[test].string(), own, passed_on(arguments, test + 1))
                            : own.is_true();
    return passes == name.starts_with("select");
  });
  return kept;
}

}  // namespace

Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments) {
  if (const auto found = simple_filters().find(name); found != simple_filters().end()) {
    return found->second.run(value, arguments.bind(name, found->second.parameters));
  }
  if (name == "trim" || name == "capitalize" || name == "lower" || name == "upper" || name == "title" ||
      name == "replace") {
    return get_attribute(to_text(value), name == "trim" ? "strip" : name).call(arguments);
  }
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr") {
    return selected_items(name, value, arguments);
  }
  if (name == "map") {
    return mapped_items(value, arguments);
  }
  throw TemplateError(fmt::format("the filter '{}' is not supported", shorten(name)));
}

}  // namespace stoker::models::jinja
