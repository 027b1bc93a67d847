#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace stoker::tabular {

/// A date as it was written, before the order of its day and month is known.
struct WrittenDate {
  int year = 0;
  /// Where `is_ambiguous`, these two hold the first number and the second.
  int month = 0;
  int day = 0;
  /// Like 3/4/2021.
  bool is_ambiguous = false;
  /// Like 3.4.2021, which has the day first wherever it is written.
  bool has_dots = false;
  /// Like 21/03/14, where the first number might be the year.
  bool has_short_numbers = false;
  bool has_zone = false;
  /// From midnight in UTC.
  int seconds = 0;
  double fraction = 0;

  /// Whole seconds since 1970 in UTC. Empty where the calendar has no such day.
  std::optional<int64_t> epoch_seconds(bool day_first) const;
};

/// Reads ISO 8601 and the forms that spreadsheets, databases and servers write, with months in English.
std::optional<WrittenDate> parse_date(std::string_view text);

}  // namespace stoker::tabular
