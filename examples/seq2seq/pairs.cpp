#include "seq2seq/pairs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/tabular/table.h>
#include <stoker/tabular/write_csv.h>

#include "common/checks.h"

namespace example {
namespace {

using stoker::tabular::Table;

/// Empty where neither name applies. A flag's is not checked, since the table says best what is wrong with it.
std::string named_column(const Table& table, const std::string& flag, const std::string& usual) {
  return flag.empty() && table.has_column(usual) ? usual : flag;
}

[[noreturn]] void refuse_columns(const std::string& path, const Table& table, std::string_view flags) {
  const std::vector<std::string> names = table.column_names();
  if (names.size() == 1) {
    throw stoker::DataError(
        fmt::format("'{}' has only the column '{}'; it needs sources and targets, with a tab or a comma between them",
                    path, names[0]));
  }
  throw stoker::DataError(
      fmt::format("'{}' has the columns '{}'; choose with {}", path, fmt::join(names, "', '"), flags));
}

/// Whether the file has no header, and so has its sources and targets first. JSON Lines and Parquet always have names.
bool is_positional(const Table& table, const Seq2SeqFlags& flags) {
  return !flags.has_header && table.has_column("1");
}

/// Only its name, or else only tabs, can show that the commas in a file of one sentence a line are text.
Table read_source_table(const std::string& path, const Seq2SeqFlags& flags, const Task& task,
                        const stoker::Logger& logger) {
  stoker::tabular::ReadOptions options{.has_header = flags.has_header, .logger = logger};
  if (!flags.has_header) {
    options.delimiter = path.ends_with(".csv") ? std::nullopt : std::optional('\t');
    return stoker::tabular::read_table(path, options);
  }
  try {
    options.columns = {flags.source_column.empty() ? task.source_column : flags.source_column};
    return stoker::tabular::read_table(path, options);
  } catch (const stoker::DataError&) {
    if (!flags.source_column.empty()) {
      throw;
    }
  }
  return stoker::tabular::read_table(path, {.logger = logger});
}

Pairs sources_of(const std::string& path, const Table& table, const std::string& column) {
  Pairs pairs{.origin = path, .sources = table.texts(column), .source_column = column};
  for (int64_t row = 0; row < table.num_rows(); ++row) {
    pairs.rows.push_back(table.row_in_file(row));
  }
  return pairs;
}

}  // namespace

Pairs read_pairs(const std::string& path, const Seq2SeqFlags& flags, const Task& task, const stoker::Logger& logger) {
  stoker::tabular::ReadOptions options{.has_header = flags.has_header, .logger = logger};
  if (!flags.source_column.empty() && !flags.target_column.empty()) {
    options.columns = {flags.source_column, flags.target_column};
  }
  const Table table = stoker::tabular::read_table(path, options);
  std::string source = is_positional(table, flags) ? "1" : named_column(table, flags.source_column, task.source_column);
  std::string target = named_column(table, flags.target_column, is_positional(table, flags) ? "2" : task.target_column);
  const std::vector<std::string> names = table.column_names();
  if (names.size() == 2 && flags.source_column.empty() != flags.target_column.empty()) {
    (flags.source_column.empty() ? source : target).clear();  // It is the other column, whatever its name.
  }
  if (source.empty() || target.empty()) {
    if (names.size() != 2) {
      refuse_columns(path, table, "--source_column and --target_column");
    }
    // A flag may spell a name in another way than the header does, so columns are told apart by their texts.
    const auto is_column = [&](const std::string& name, size_t place) {
      return !name.empty() && table.texts(name) == table.texts(names[place]);
    };
    const bool is_reversed = is_column(source, 1) || is_column(target, 0);
    source = names[is_reversed ? 1 : 0];
    target = names[is_reversed ? 0 : 1];
    if (flags.has_header) {
      logger.info(
          fmt::format("'{}': the sources are the column '{}' and the targets '{}'; if those are no names but "
                      "the first pair, give --has_header false",
                      path, source, target));
    }
  }
  Pairs pairs = sources_of(path, table, source);
  pairs.targets = table.texts(target);
  pairs.target_column = target;
  return pairs;
}

Pairs read_sources(const std::string& path, const Seq2SeqFlags& flags, const Task& task, const stoker::Logger& logger) {
  const Table table = read_source_table(path, flags, task, logger);
  std::string column = is_positional(table, flags) ? "1" : named_column(table, flags.source_column, task.source_column);
  if (column.empty()) {
    if (table.column_names().size() > 2) {
      refuse_columns(path, table, "--source_column");
    }
    column = table.column_names().front();
    if (flags.has_header) {
      logger.info(fmt::format(
          "'{}': the sources are the column '{}'; if that is no name but the first source, give --has_header false",
          path, column));
    }
  }
  return sources_of(path, table, column);
}

int64_t checksum(const Pairs& pairs) {
  int64_t sum = 0;
  for (size_t row = 0; row < pairs.sources.size(); ++row) {
    sum = add_to_checksum(sum, fmt::format("{}\t{}\n", pairs.sources[row], pairs.targets[row]));
  }
  return sum;
}

void write_predictions(const Pairs& pairs, const std::vector<std::string>& predictions, const Seq2SeqFlags& flags) {
  std::vector<stoker::tabular::CsvColumn> columns = {{"row", pairs.rows}, {"source", pairs.sources}};
  if (!pairs.targets.empty()) {
    columns.push_back({"target", pairs.targets});
  }
  columns.push_back({"prediction", predictions});
  stoker::tabular::write_csv(flags.predictions, columns, {.for_spreadsheets = flags.for_spreadsheets});
}

}  // namespace example
