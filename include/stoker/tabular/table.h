#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ATen/core/Tensor.h>

#include <stoker/core/logger.h>
#include <stoker/tabular/text_column.h>

namespace stoker::tabular {

struct ReadOptions {
  /// Lists the columns to keep, or is empty to keep all. Naming them also helps to find the header line.
  std::vector<std::string> columns{};
  /// These three are detected from the file unless they are given.
  std::optional<char> delimiter{};
  std::optional<char> decimal_mark{};
  /// Lines are counted from 1, as in an editor.
  std::optional<int64_t> header_line{};
  /// If this is false, a CSV or TSV file's first line is data, and the columns are named "1", "2" and so on.
  bool has_header = true;
  /// Receives warnings about skipped lines, and about values that look like mistakes.
  Logger logger{};
  /// Escapes a quote, or itself, within a quoted CSV value. Spark uses a backslash.
  std::optional<char> escape_char{};
  /// Names the key under which a JSON object holds the table, with dots between levels. It is required if the object
  /// holds several tables.
  std::string json_field{};
};

struct NumberOptions {
  at::ScalarType dtype = at::kFloat;
  /// Replaces an empty value, NaN, "NA" and the like, which are otherwise errors.
  std::optional<double> fill_missing{};
};

struct TimeOptions {
  /// Says whether 3/4/2021 is the 3rd of April. It is detected from the whole column unless it is given.
  std::optional<bool> day_first{};
};

/// Holds a column of times. Both tensors are of shape [rows].
struct Times {
  /// Counts, as int64, the distinct times in the column that are earlier. It is exact, so sort by it.
  at::Tensor order{};
  /// Holds the numbers as they were written, or a date's seconds since 1970 in UTC. It is float64, so it is rounded to
  /// 16 digits.
  at::Tensor values{};
  bool are_dates = false;
};

struct TableData;

/// Holds the rows of a file in memory. Copies share them, and threads may read them concurrently. A column is found by
/// its name in any letter case, and has no type until it is read. An unusable value is a `DataError` that names the
/// file, the row and the column.
class Table {
 public:
  int64_t num_rows() const;
  std::vector<std::string> column_names() const;
  bool has_column(std::string_view column) const;
  /// Describes a row for a message, as in "'train.csv', line 14 (row 12)". `row` counts the table's rows from 0.
  std::string locate(int64_t row) const;
  /// Returns the row's number in a spreadsheet, or among the records of a JSON or Parquet file, from 1.
  int64_t row_in_file(int64_t row) const;

  /// Returns each value as it was written, so "NA" and "007" stay as they are. A missing value is empty.
  std::vector<std::string> texts(std::string_view column) const;
  /// Returns the same values without a copy, for a large table.
  TextColumn text_column(std::string_view column) const;
  /// Returns the items of each row's list as text, with an inner list or object as JSON. A missing list is empty. In
  /// CSV, a list is written as JSON.
  std::vector<std::vector<std::string>> lists(std::string_view column) const;
  /// Returns each row as a JSON object, without its missing values. Its lists are whole, with all that they hold.
  /// Outside of them, every value is a string. With no `columns`, it has them all.
  std::vector<std::string> records(const std::vector<std::string>& columns = {}) const;

  /// Returns a tensor of shape [rows].
  at::Tensor numbers(std::string_view column, const NumberOptions& options = {}) const;
  /// Returns a tensor of shape [rows, columns].
  at::Tensor matrix(const std::vector<std::string>& columns, const NumberOptions& options = {}) const;

  /// Reads a column of numbers, or of dates with or without a time of day and a zone.
  Times times(std::string_view column, const TimeOptions& options = {}) const;

  /// Returns the distinct labels of a column, sorted. If they are all numbers, they are sorted numerically.
  std::vector<std::string> distinct_labels(std::string_view column) const;
  /// Returns the position in `names` of each row's label, as int64 of shape [rows].
  at::Tensor label_ids(std::string_view column, const std::vector<std::string>& names) const;

 private:
  friend Table read_table(const std::filesystem::path& path, const ReadOptions& options);
  explicit Table(std::shared_ptr<const TableData> data);

  std::shared_ptr<const TableData> data_;
};

/// Reads CSV, TSV, `numpy.savetxt`'s text, JSON, JSON Lines or Parquet, told apart by their content. The fields of an
/// object or a struct are columns with dotted names. A file that is malformed or ambiguous is an `IoError`, and one
/// with no rows or without a named column is a `DataError`.
Table read_table(const std::filesystem::path& path, const ReadOptions& options = {});

}  // namespace stoker::tabular
