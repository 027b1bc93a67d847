#include "models/jinja/methods.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "models/jinja/deadline.h"
#include "models/jinja/operators.h"
#include "models/tokenizer/unicode.h"

namespace stoker::models::jinja {
namespace {

using tokenization::take_first;
using tokenization::take_last;
using Take = char32_t (*)(std::string_view&);

struct Method {
  std::vector<std::string_view> parameters;
  Value (*run)(const Value& self, const List& given);
};
using Methods = std::map<std::string_view, Method>;

bool is_python_space(char32_t code) {
  return tokenization::is_whitespace(code) || (code >= 0x1C && code <= 0x1F);
}

std::string_view stripped(std::string_view text, const Value& characters, Take take) {
  const auto is_stripped = [&](char32_t code) {
    Deadline::check();
    std::string own;
    tokenization::append_character(own, code);
    return characters.is_given() ? characters.string().find(own) != std::string::npos : is_python_space(code);
  };
  for (std::string_view rest = text; !rest.empty() && is_stripped(take(rest));) {
    text = rest;
  }
  return text;
}

/// Returns where the next separator begins and ends, which without one is the end of the text.
std::pair<size_t, size_t> next_separator(std::string_view text, const Value& separator) {
  if (separator.is_given()) {
    const size_t begin = std::min(text.find(separator.string()), text.size());
    return {begin, std::min(begin + separator.string().size(), text.size())};
  }
  std::string_view rest = text;
  for (std::string_view after = rest; !after.empty() && !is_python_space(take_first(after));) {
    rest = after;
  }
  return {text.size() - rest.size(), text.size() - stripped(rest, {}, take_first).size()};
}

Value split_text(const Value& self, const List& given) {
  const bool has_separator = given[0].is_given();
  if (has_separator && given[0].string().empty()) {
    throw TemplateError("the separator of 'split' is empty");
  }
  std::string_view rest = has_separator ? self.string() : stripped(self.string(), {}, take_first);
  List parts;
  while (!given[1].is_given() || std::ssize(parts) != given[1].integer()) {
    const auto [begin, end] = next_separator(rest, given[0]);
    if (begin == rest.size()) {
      break;
    }
    parts.emplace_back(rest.substr(0, begin));
    check_value_size(parts.size() * sizeof(Value));
    rest.remove_prefix(end);
  }
  if (has_separator || !rest.empty()) {
    parts.emplace_back(rest);
  }
  return parts;
}

Value join_texts(const Value& self, const List& given) {
  std::string text;
  for (bool is_first = true; const Value& item : given[0].items()) {
    text.append(std::exchange(is_first, false) ? "" : self.string()).append(item.string());
    check_value_size(text.size());
  }
  return text;
}

Value replace_text(const Value& self, const List& given) {
  return join_texts(given[1], {split_text(self, {given[0].string(), given[2]})});
}

/// `is_upper` gets each character's position, and whether it follows a letter.
Value with_case(const Value& self, bool (*is_upper)(size_t position, bool follows_letter)) {
  std::string text;
  bool follows_letter = false;
  for (std::string_view rest = self.string(); !rest.empty();) {
    const char32_t code = take_first(rest);
    (is_upper(text.size(), follows_letter) ? tokenization::append_uppercase : tokenization::append_lowercase)(text,
                                                                                                              code);
    follows_letter = tokenization::is_word_character(code) && code != '_' && !tokenization::is_number(code);
  }
  return text;
}

template <bool AtStart>
Value has_affix(const Value& self, const List& given) {
  return std::ranges::any_of(given[0].is_list() ? given[0].list() : given, [&](const Value& affix) {
    return AtStart ? self.string().starts_with(affix.string()) : self.string().ends_with(affix.string());
  });
}

Value find_text(const Value& self, const List& given) {
  const size_t found = self.string().find(given[0].string());
  return found == std::string::npos ? int64_t{-1} : length_of(self.string().substr(0, found));
}

const Methods& text_methods() {
  static const Methods methods = {
      {"capitalize",
       {{}, [](const Value& self, const List&) { return with_case(self, [](size_t at, bool) { return at == 0; }); }}},
      {"endswith", {{"suffix"}, has_affix<false>}},
      {"find", {{"sub"}, find_text}},
      {"join", {{"items"}, join_texts}},
      {"lower",
       {{}, [](const Value& self, const List&) { return with_case(self, [](size_t, bool) { return false; }); }}},
      {"lstrip",
       {{"chars"},
        [](const Value& self, const List& given) { return Value(stripped(self.string(), given[0], take_first)); }}},
      {"replace", {{"old", "new", "count"}, replace_text}},
      {"rstrip",
       {{"chars"},
        [](const Value& self, const List& given) { return Value(stripped(self.string(), given[0], take_last)); }}},
      {"split", {{"sep", "maxsplit"}, split_text}},
      {"startswith", {{"prefix"}, has_affix<true>}},
      {"strip",
       {{"chars"},
        [](const Value& self, const List& given) {
          return Value(stripped(stripped(self.string(), given[0], take_first), given[0], take_last));
        }}},
      {"title",
       {{},
        [](const Value& self, const List&) { return with_case(self, [](size_t, bool follows) { return !follows; }); }}},
      {"upper",
       {{}, [](const Value& self, const List&) { return with_case(self, [](size_t, bool) { return true; }); }}}};
  return methods;
}

Value entry_or_default(const Value& self, const List& given) {
  const Value* found = self.find(given[0]);
  const Value fallback = given[1].is_defined() ? given[1] : Value(nullptr);
  return found != nullptr ? *found : fallback;
}

Value entries_as_pairs(const Value& self, const List& /*given*/) {
  List pairs;
  for (const auto& [key, value] : self.dict()) {
    pairs.emplace_back(List{key, value}, Value::Kind::Tuple);
  }
  return pairs;
}

Value values_of_entries(const Value& self, const List& /*given*/) {
  List values;
  std::ranges::transform(self.dict(), std::back_inserter(values), &Dict::value_type::second);
  return values;
}

const Methods& dictionary_methods() {
  static const Methods methods = {{"get", {{"key", "default"}, entry_or_default}},
                                  {"items", {{}, entries_as_pairs}},
                                  {"keys", {{}, [](const Value& self, const List&) { return Value(self.items()); }}},
                                  {"values", {{}, values_of_entries}}};
  return methods;
}

}  // namespace

Value find_method(const Value& self, const Value& name) {
  if (!name.is(Value::Kind::String) || (!self.is(Value::Kind::String) && !self.is(Value::Kind::Dict))) {
    return {};
  }
  const Methods& methods = self.is(Value::Kind::String) ? text_methods() : dictionary_methods();
  const auto found = methods.find(name.string());
  if (found == methods.end()) {
    return {};
  }
  return {[self, found](const Arguments& arguments) {
            return found->second.run(self, arguments.bind(found->first, found->second.parameters));
          },
          self};
}

}  // namespace stoker::models::jinja
