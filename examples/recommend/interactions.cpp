#include "recommend/interactions.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include <ATen/ops/arange.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/tabular/table.h>

#include "recommend/columns.h"

namespace example {
namespace {

using stoker::tabular::Table;

constexpr std::string_view kInFileOrder = "none";

Table read_log_table(const RecommendFlags& flags, const stoker::Logger& logger) {
  std::vector<std::string> columns = {flags.user_column, flags.item_column};
  if (flags.time_column != kInFileOrder) {
    columns.push_back(flags.time_column);
  }
  if (!flags.has_header || std::ranges::any_of(columns, &std::string::empty)) {
    columns.clear();
  }
  Table table = stoker::tabular::read_table(flags.interactions,
                                            {.columns = columns, .has_header = flags.has_header, .logger = logger});
  const bool is_one_column = !flags.has_header && table.column_names() == std::vector<std::string>{"1"};
  if (is_one_column && table.texts("1").front().find("::") != std::string::npos) {  // As MovieLens-1M has it.
    return stoker::tabular::read_table(flags.interactions, {.delimiter = ':', .has_header = false, .logger = logger});
  }
  return table;
}

struct Columns {
  std::string user;
  std::string item;
  std::string time;
};

Columns choose_columns(const RecommendFlags& flags, const Table& table) {
  std::vector<std::string> spare = table.column_names();
  for (const std::string& given : {flags.user_column, flags.item_column, flags.time_column}) {
    std::erase(spare, given);
  }
  const auto choose = [&](const std::string& given, Role role, std::string_view what) {
    if (!given.empty()) {
      return given;
    }
    if (!flags.has_header) {
      std::erase_if(
          spare, [&](const std::string& name) { return std::ranges::all_of(table.texts(name), &std::string::empty); });
      if (spare.empty()) {
        throw stoker::DataError(fmt::format(
            "'{}' has too few columns with values to have one for the {}; remove any lines above its rows{}",
            flags.interactions, what, role == Role::Time ? ", or give --time_column none if they are in order" : ""));
      }
      const std::string name = role == Role::Time ? spare.back() : spare.front();
      std::erase(spare, name);
      return name;
    }
    if (const std::optional<std::string> guess = guess_column(role, spare)) {
      return *guess;
    }
    throw stoker::DataError(
        fmt::format("no column of '{}' is named like the {}; give --{}_column{}, or --has_header false if it has no "
                    "header. Its columns are: {:.300}",
                    flags.interactions, what, what, role == Role::Time ? " (none, for rows that are in order)" : "",
                    fmt::format("'{}'", fmt::join(table.column_names(), "', '"))));
  };
  Columns columns{.user = choose(flags.user_column, Role::User, "user"),
                  .item = choose(flags.item_column, Role::Item, "item"),
                  .time = choose(flags.time_column, Role::Time, "time")};
  if (columns.user == columns.item) {
    throw stoker::ArgumentError(
        fmt::format("--user_column and --item_column are both '{}'; give two columns", columns.user));
  }
  return columns;
}

/// Those would make two users of one.
std::string without_outer_spaces(std::string_view id) {
  for (size_t before = 0; before != id.size();) {
    before = id.size();
    for (const std::string_view space : {" ", "\t", "\xC2\xA0"}) {
      id.remove_prefix(id.starts_with(space) ? space.size() : 0);
      id.remove_suffix(id.ends_with(space) ? space.size() : 0);
    }
  }
  return std::string(id);
}

std::vector<std::string> read_ids(const Table& table, const std::string& column) {
  std::vector<std::string> ids = table.texts(column);
  std::ranges::transform(ids, ids.begin(), without_outer_spaces);
  return ids;
}

std::vector<std::string> read_item_ids(const Table& table, const std::string& column) {
  std::vector<std::string> ids = read_ids(table, column);
  if (const auto gap = std::ranges::find(ids, ""); gap != ids.end()) {
    throw stoker::DataError(fmt::format("{}, column '{}': the id is missing; fill it in, or remove the row",
                                        table.locate(gap - ids.begin()), column));
  }
  return ids;
}

/// Empty for a visitor who was not signed in. As one user, all of those would make a history that nobody had.
std::vector<std::string> read_user_ids(const Table& table, const std::string& column, const stoker::Logger& logger) {
  std::vector<std::string> ids = read_ids(table, column);
  std::ranges::replace_if(
      ids,
      [](const std::string& id) { return id == "NA" || id == "NaN" || id == "NULL" || id == "null" || id == "\\N"; },
      "");
  if (const auto first = std::ranges::find(ids, ""); first != ids.end()) {
    const int64_t count = std::ranges::count(ids, "");
    const std::string message = fmt::format("{} of the {} rows have no user in the column '{}', such as {}", count,
                                            ids.size(), column, table.locate(first - ids.begin()));
    if (count == std::ssize(ids)) {
      throw stoker::DataError(message + "; give another --user_column");
    }
    logger.warn(message + "; they are left out");
  }
  return ids;
}

/// Shorter ones first, which puts numbers in their order.
std::vector<std::string> sorted_names(const std::vector<std::string>& ids) {
  std::unordered_set<std::string_view> distinct(ids.begin(), ids.end());
  distinct.erase("");
  std::vector<std::string> names(distinct.begin(), distinct.end());
  std::ranges::sort(names, {}, [](const std::string& name) { return std::pair(name.size(), std::string_view(name)); });
  return names;
}

/// The place of each of `ids` in `names`, or -1.
std::vector<int64_t> places_in(const std::vector<std::string>& names, const std::vector<std::string>& ids) {
  std::unordered_map<std::string_view, int64_t> place_of;
  for (int64_t place = 0; const std::string& name : names) {
    place_of.emplace(name, place++);
  }
  std::vector<int64_t> places;
  places.reserve(ids.size());
  for (const std::string& id : ids) {
    const auto found = place_of.find(id);
    places.push_back(found == place_of.end() ? -1 : found->second);
  }
  return places;
}

stoker::tabular::Times read_times(const RecommendFlags& flags, const Table& table, const std::string& column) {
  if (column != kInFileOrder) {
    return table.times(column, {.day_first = flags.day_first});
  }
  const at::Tensor rows = at::arange(table.num_rows(), at::kLong);
  return {.order = rows, .values = rows.to(at::kDouble)};
}

}  // namespace

Interactions read_interactions(const RecommendFlags& flags, const std::vector<std::string>& known_items,
                               const stoker::Logger& logger) {
  const Table table = read_log_table(flags, logger);
  const Columns columns = choose_columns(flags, table);
  const std::vector<std::string> user_ids = read_user_ids(table, columns.user, logger);
  const std::vector<std::string> item_ids = read_item_ids(table, columns.item);
  const stoker::tabular::Times times = read_times(flags, table, columns.time);
  Interactions log{.items = known_items.empty() ? sorted_names(item_ids) : known_items, .has_dates = times.are_dates};

  const std::vector<std::string> users = sorted_names(user_ids);
  const std::vector<int64_t> user_of = places_in(users, user_ids);
  const std::vector<int64_t> item_of = places_in(log.items, item_ids);
  const auto orders = times.order.accessor<int64_t, 1>();
  const auto values = times.values.accessor<double, 1>();
  std::vector<std::vector<Event>> histories(users.size());
  for (int64_t row = 0; row < table.num_rows(); ++row) {
    if (item_of[row] >= 0 && user_of[row] >= 0) {
      histories[user_of[row]].push_back({.item = item_of[row], .order = orders[row], .time = values[row]});
    }
  }
  for (size_t user = 0; user < users.size(); ++user) {
    if (!histories[user].empty()) {
      std::ranges::stable_sort(histories[user], {}, &Event::order);
      log.users.push_back(users[user]);
      log.histories.push_back(std::move(histories[user]));
    }
  }

  if (const auto first = std::ranges::find(item_of, -1); first != item_of.end()) {
    const std::string message =
        fmt::format("{} of the {} rows have an item that --model does not know, such as '{:.80}' in {}",
                    std::ranges::count(item_of, -1), item_of.size(), item_ids[first - item_of.begin()],
                    table.locate(first - item_of.begin()));
    if (log.users.empty()) {
      throw stoker::DataError(message + "; check --item_column, or train a new model");
    }
    logger.warn(fmt::format("{}; they are left out, and so are {} users who have no other", message,
                            users.size() - log.users.size()));
  }
  logger.info(fmt::format("{} rows, with {} users in '{}', {} items in '{}', and {}", table.num_rows(), users.size(),
                          columns.user, log.items.size(), columns.item,
                          columns.time == kInFileOrder ? "no times" : fmt::format("times in '{}'", columns.time)));
  return log;
}

}  // namespace example
