#include "tabular/number_text.h"

#include <array>
#include <charconv>
#include <cmath>

#include <arrow/util/value_parsing.h>

#include "tabular/names.h"

namespace stoker::tabular {
namespace {

/// Takes the digits before the decimal mark. Returns false if their groups are not thousands.
bool take_whole_part(std::string_view& text, char decimal_mark, std::string& plain) {
  const std::string_view first = take_digits(text);
  plain += first;
  const std::array<std::string_view, 6> separators = {
      decimal_mark == '.' ? "," : ".", " ", "\u00A0", "\u202F", "'", "’"};
  for (const std::string_view separator : separators) {
    if (!text.starts_with(separator)) {
      continue;
    }
    while (take(text, separator)) {
      const std::string_view group = take_digits(text);
      if (group.size() != 3) {
        return false;
      }
      plain += group;
    }
    return !first.empty() && first.size() <= 3 && first.front() != '0';
  }
  return true;
}

}  // namespace

bool take(std::string_view& text, std::string_view start) {
  const bool found = text.starts_with(start);
  text.remove_prefix(found ? start.size() : 0);
  return found;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<std::string> plain_number(std::string_view text, char decimal_mark) {
  text = strip_spaces(text);
  const bool is_negative = !take(text, "+") && (take(text, "-") || take(text, "−"));
  std::string plain = is_negative ? "-" : "";
  if (!take_whole_part(text, decimal_mark, plain)) {
    return std::nullopt;
  }
  if (take(text, {&decimal_mark, 1})) {
    plain += '.';
    plain += take_digits(text);
  }
  if (plain.find_first_not_of("-.") == std::string::npos) {
    return std::nullopt;
  }
  if (take(text, "e") || take(text, "E")) {
    plain += !take(text, "+") && take(text, "-") ? "e-" : "e";
    const std::string_view exponent = take_digits(text);
    if (exponent.empty()) {
      return std::nullopt;
    }
    plain += exponent;
  }
  return text.empty() ? std::optional(plain) : std::nullopt;
}

bool is_written_number(std::string_view text) {
  return plain_number(text, '.') || plain_number(text, ',');
}

std::optional<double> to_double(std::string_view plain) {
  double number = 0;
  // macOS has no `std::from_chars` for `double`. Arrow reads a number that is out of range as infinity or zero.
  const bool is_read = arrow::internal::StringToFloat(plain.data(), plain.size(), '.', &number);
  const bool is_too_small = number == 0 && plain.find_first_of("123456789") < plain.find_first_of("eE");
  return is_read && std::isfinite(number) && !is_too_small ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> to_int64(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::string_view without_zero_fraction(std::string_view text) {
  std::string_view rest = text;
  take(rest, "-");
  const bool has_digits = !take_digits(rest).empty();
  const bool is_zero = rest.size() > 1 && rest.front() == '.' && rest.find_first_not_of('0', 1) == std::string::npos;
  return has_digits && is_zero ? text.substr(0, text.size() - rest.size()) : text;
}

}  // namespace stoker::tabular
