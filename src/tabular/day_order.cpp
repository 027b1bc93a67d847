#include "tabular/day_order.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include <stoker/core/error.h>

namespace stoker::tabular {
namespace {

/// Dates like 21/03/14 may start with the year, which then takes fewer values than the day does.
bool may_start_with_year(const std::vector<WrittenDate>& dates) {
  std::set<int> firsts;
  std::set<int> lasts;
  for (const WrittenDate& date : dates) {
    const WrittenDate other{.year = 2000 + date.month, .month = date.day, .day = date.year % 100};
    if (!date.is_ambiguous || !date.has_short_numbers || !other.epoch_seconds(/*day_first=*/false)) {
      return false;
    }
    firsts.insert(date.month);
    lasts.insert(date.year);
  }
  return firsts.size() < lasts.size();
}

}  // namespace

bool has_day_first(const std::vector<WrittenDate>& dates, const TableData& table, size_t column) {
  const int64_t none = std::ssize(dates);
  const auto first_row = [&](const auto& is_match) { return std::ranges::find_if(dates, is_match) - dates.begin(); };
  const auto only_reads = [&](bool day_first) {
    return first_row(
        [=](const WrittenDate& date) { return date.epoch_seconds(day_first) && !date.epoch_seconds(!day_first); });
  };
  if (may_start_with_year(dates)) {
    throw DataError(
        table.locate(0, column) +
        ": the dates may have the year first or last; write it with four digits, or set day_first if it is last");
  }
  const int64_t shows_day = only_reads(true);
  const int64_t shows_month = only_reads(false);
  if (shows_day != none && shows_month != none) {
    throw DataError(
        fmt::format("{}: this date has the day first, but the one on {} has the month first; write them alike",
                    table.locate(shows_day, column), table.place(shows_month)));
  }
  if (shows_day != none || shows_month != none) {
    return shows_day != none;
  }
  const int64_t unsure = first_row(
      [](const WrittenDate& date) { return !date.has_dots && date.epoch_seconds(true) != date.epoch_seconds(false); });
  if (unsure != none) {
    const WrittenDate& date = dates[static_cast<size_t>(unsure)];
    throw DataError(
        fmt::format("{}: {}/{}/{} could have the day or the month first, and no other row shows which; set "
                    "day_first, or write the dates as year-month-day",
                    table.locate(unsure, column), date.month, date.day, date.year));
  }
  return true;
}

}  // namespace stoker::tabular
