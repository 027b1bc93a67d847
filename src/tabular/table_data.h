#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <arrow/type_fwd.h>

#include <stoker/core/logger.h>

#include "tabular/header.h"
#include "tabular/places.h"

namespace stoker::tabular {

enum class Format : uint8_t { Csv, Json, Parquet };

/// Returns "line 14 (row 12)", or "line 14" where the two agree.
std::string describe_place(Place place, Format format);

struct Column {
  /// CSV and JSON values are kept as text, so that nothing is changed before the caller says what they are.
  std::shared_ptr<arrow::ChunkedArray> values{};
  /// This is the first JSON record that has a list or an object here.
  std::optional<int64_t> nested_row{};
  /// Says for each record whether its text is the JSON of such a value. It may end early.
  std::vector<bool> holds_json{};
};

/// A cell is missing, is text, or is a number that the file stored as one.
using Cell = std::variant<std::monostate, std::string_view, int64_t, float, double>;

/// `scratch` holds the text of a value that has none in the array.
Cell cell_at(const arrow::Array& array, int64_t index, std::string& scratch);

struct TableData {
  /// Holds the path in quotes, for messages.
  std::string file{};
  Format format = Format::Csv;
  Header header{};
  std::vector<Column> columns{};
  int64_t num_rows = 0;
  /// This is empty for Parquet.
  Places places{};
  /// This is empty if the values must show the mark.
  std::optional<char> decimal_mark{};
  /// This mark applies if the values do not show one.
  char usual_decimal_mark = '.';
  Logger logger{};

  /// Cuts `header` down to these columns.
  void keep_names(const std::vector<size_t>& chosen);

  std::string place(int64_t row) const;
  /// Returns text such as "'train.csv', line 4, column 'label'".
  std::string locate(int64_t row, size_t column) const;
  /// Returns an empty string if the cell is missing. Throws a `DataError` for binary data.
  std::string text_of(const Cell& cell, int64_t row, size_t column) const;
  /// Throws a `DataError` for a column of lists or structs. A cell's text lasts only for the call.
  void for_each_cell(size_t column, const std::function<void(int64_t row, const Cell& cell)>& visit) const;
};

}  // namespace stoker::tabular
