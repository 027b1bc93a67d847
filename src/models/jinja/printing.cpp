#include "models/jinja/printing.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "models/tokenizer/unicode.h"

namespace stoker::models::jinja {
namespace {

using Kind = Value::Kind;

std::string float_text(double number) {
  const std::string text = fmt::to_string(number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string escaped_in_repr(char32_t code) {
  if (const size_t found = std::u32string_view(U"\n\r\t").find(code); found != std::u32string_view::npos) {
    return {'\\', "nrt"[found]};
  }
  const auto number = static_cast<uint32_t>(code);
  if (number < 0x100) {
    return fmt::format("\\x{:02x}", number);
  }
  return number < 0x10000 ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

std::string quoted_as_python(std::string_view text) {
  const char quote = text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos ? '"' : '\'';
  std::string result(1, quote);
  while (!text.empty()) {
    const char32_t code = tokenization::take_first(text);
    if (code != ' ' && (tokenization::is_control(code) || tokenization::is_whitespace(code))) {
      result += escaped_in_repr(code);
    } else {
      result += code == '\\' || code == static_cast<char32_t>(quote) ? "\\" : "";
      tokenization::append_character(result, code);
    }
  }
  return result + quote;
}

std::string repr(const Value& value) {
  if (!value.is_defined()) {
    return "Undefined";
  }
  return value.is(Kind::String) ? quoted_as_python(value.string()) : to_text(value);
}

std::string collection_text(const Value& value) {
  std::string text;
  if (value.is(Kind::Dict)) {
    for (const auto& [key, item] : value.dict()) {
      text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", repr(key), repr(item));
    }
    return "{" + text + "}";
  }
  for (const Value& item : value.list()) {
    text += (text.empty() ? "" : ", ") + repr(item);
  }
  return value.is(Kind::List) ? "[" + text + "]" : "(" + text + (value.list().size() == 1 ? ",)" : ")");
}

std::string quoted_as_json(std::string_view text, bool ensure_ascii) {
  std::string quoted;
  for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + kGuard.size()) {
    end = text.find(kGuard, start);
    const std::string own = nlohmann::json(text.substr(start, end - start))
                                .dump(-1, ' ', ensure_ascii, nlohmann::json::error_handler_t::replace);
    quoted.append(start > 0 ? kGuard : "").append(own, 1, own.size() - 2);
  }
  return '"' + quoted + '"';
}

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  void write(const Value& value) {
    if (value.is(Kind::Dict)) {
      write_object(value.dict());
    } else if (value.is_list()) {
      write_each("[]", value.list(), [this](const Value& item) { write(item); });
    } else if (value.is(Kind::String)) {
      text += quoted_as_json(value.string(), style_.ensure_ascii);
    } else {
      text += scalar_text(value);
    }
  }

  std::string text;

 private:
  static std::string scalar_text(const Value& value) {
    if (value.is(Kind::Boolean)) {
      return value.is_true() ? "true" : "false";
    }
    if (!value.is_number() && !value.is(Kind::None)) {
      value.refuse_as("a value that JSON has");
    }
    return value.is_number() ? to_text(value) : "null";
  }

  void write_object(Dict entries) {
    if (style_.sort_keys) {
      std::ranges::stable_sort(entries, {}, [](const auto& entry) { return to_text(entry.first); });
    }
    write_each("{}", entries, [this](const auto& entry) {
      write(entry.first.is(Kind::String) ? entry.first : Value(scalar_text(entry.first)));
      text += style_.key_separator;
      write(entry.second);
    });
  }

  template <class Items, class Write>
  void write_each(std::string_view brackets, const Items& items, const Write& write_item) {
    text += brackets.front();
    ++level_;
    for (const auto& item : items) {
      text += &item == &items.front() ? "" : style_.item_separator;
      start_line();
      write_item(item);
    }
    --level_;
    if (!items.empty()) {
      start_line();
    }
    text += brackets.back();
  }

  void start_line() {
    text += style_.indent ? "\n" : "";
    for (int level = 0; level <= level_; ++level) {
      text += level > 0 ? style_.indent.value_or("") : "";
      check_value_size(text.size());
    }
  }

  const JsonStyle& style_;
  int level_ = 0;
};

}  // namespace

std::string to_text(const Value& value) {
  switch (value.kind()) {
    case Kind::Undefined:
      return "";
    case Kind::None:
      return "None";
    case Kind::Boolean:
      return value.is_true() ? "True" : "False";
    case Kind::Integer:
      return std::to_string(value.integer());
    case Kind::Float:
      return float_text(value.number());
    case Kind::String:
      return value.string();
    case Kind::List:
    case Kind::Tuple:
    case Kind::Dict:
      return collection_text(value);
    default:
      value.refuse_as("a value that can be printed");
  }
}

std::string to_json_text(const Value& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.write(value);
  return std::move(writer.text);
}

}  // namespace stoker::models::jinja
