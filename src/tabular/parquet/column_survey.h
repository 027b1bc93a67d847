#pragma once

#include <cstdint>
#include <string>

#include "tabular/parquet/file.h"

namespace stoker::tabular {

/// What one column holds over all the files.
struct ColumnSurvey {
  std::string name{};
  /// Why it cannot be used; empty where it can.
  std::string problem{};
  ColumnType type{};
  /// The range of its numbers, stretched to hold 0.
  double least = 0;
  double most = 0;
  /// `most` without rounding, where the numbers are whole.
  int64_t largest_id = 0;
  bool has_fraction = false;
  /// Other than whole lists.
  bool has_missing_items = false;

  /// Reads through the column, unless it has a problem already.
  void add(const ParquetFile& file);
};

}  // namespace stoker::tabular
