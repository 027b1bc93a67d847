#include "tabular/clock_text.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/messages/text.h"
#include "tabular/number_text.h"

namespace stoker::tabular {
namespace {

bool is_digit_at(std::string_view text, size_t position) {
  return position < text.size() && text[position] >= '0' && text[position] <= '9';
}

/// Consumes one or two digits, or returns -1.
int take_two_digits(std::string_view& text) {
  const size_t count = is_digit_at(text, 0) && is_digit_at(text, 1) ? 2 : 1;
  const int number = is_digit_at(text, 0) ? static_cast<int>(to_int64(text.substr(0, count)).value_or(-1)) : -1;
  text.remove_prefix(number < 0 ? 0 : count);
  return number;
}

/// Finds the start of "9:05", or of the "0905" after ISO 8601's T.
size_t clock_start(std::string_view text) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (!is_digit_at(text, i) || (i > 0 && is_digit_at(text, i - 1))) {
      continue;
    }
    const size_t after = i + (is_digit_at(text, i + 1) ? 2 : 1);
    if (text.substr(after).starts_with(':') || (i > 1 && text[i - 1] == 't' && is_digit_at(text, i - 2))) {
      return i;
    }
  }
  return std::string_view::npos;
}

/// Takes the minutes or the seconds, which are 0 where they are left out.
int take_sixtieths(std::string_view& text) {
  if (!take(text, ":") && !is_digit_at(text, 0)) {
    return 0;
  }
  return is_digit_at(text, 1) ? take_two_digits(text) : -1;
}

/// Takes "am" or "pm", and returns the hour on the 24-hour clock, or -1.
int take_half_of_day(std::string_view& text, int hour) {
  text = trim(text);
  const bool is_morning = take(text, "am") || take(text, "a.m.");
  if (!is_morning && !take(text, "pm") && !take(text, "p.m.")) {
    return hour;
  }
  return hour > 12 ? -1 : (hour % 12) + (is_morning ? 0 : 12);
}

bool take_zone(std::string_view& text, WrittenDate& date) {
  constexpr std::array<std::pair<std::string_view, int>, 18> kHoursAhead = {{{"z", 0},
                                                                             {"utc", 0},
                                                                             {"gmt", 0},
                                                                             {"wet", 0},
                                                                             {"west", 1},
                                                                             {"bst", 1},
                                                                             {"cet", 1},
                                                                             {"cest", 2},
                                                                             {"eet", 2},
                                                                             {"eest", 3},
                                                                             {"est", -5},
                                                                             {"edt", -4},
                                                                             {"cst", -6},
                                                                             {"cdt", -5},
                                                                             {"mst", -7},
                                                                             {"mdt", -6},
                                                                             {"pst", -8},
                                                                             {"pdt", -7}}};
  int offset = 0;
  text = trim(text);
  if (const auto named = std::ranges::find_if(kHoursAhead, [&](const auto& zone) { return take(text, zone.first); });
      named != kHoursAhead.end()) {
    date.has_zone = true;
    offset = named->second * 3600;
  }
  text = trim(text);
  if (const bool is_behind = take(text, "-"); is_behind || take(text, "+")) {
    const int hours = take_two_digits(text);
    const int minutes = take_sixtieths(text);
    if (hours < 0 || hours > 23 || minutes < 0 || minutes > 59) {
      return false;
    }
    date.has_zone = true;
    offset = ((hours * 60) + minutes) * (is_behind ? -60 : 60);
  }
  date.seconds -= offset;
  return true;
}

}  // namespace

std::optional<std::string> cut_out_clock(std::string_view text, WrittenDate& date) {
  const size_t start = clock_start(text);
  if (start == std::string_view::npos) {
    return std::string(text);
  }
  std::string_view rest = text.substr(start);
  const int written_hour = take_two_digits(rest);
  const int minute = take_sixtieths(rest);
  const size_t before_seconds = rest.size();
  const int second = take_sixtieths(rest);
  if (rest.size() < before_seconds && is_digit_at(rest, 1) && (take(rest, ".") || take(rest, ","))) {
    date.fraction = to_double("0." + std::string(take_digits(rest))).value_or(0);
  }
  const int hour = take_half_of_day(rest, written_hour);
  date.seconds = (hour * 3600) + (minute * 60) + second;
  const bool is_valid = std::min({hour, minute, second}) >= 0 && minute < 60 && second <= 60 && date.seconds <= 86'400;
  if (!is_valid || !take_zone(rest, date)) {
    return std::nullopt;
  }
  return std::string(text.substr(0, start)) + ' ' + std::string(rest);
}

}  // namespace stoker::tabular
