#pragma once

#include <string_view>

#include <stoker/tabular/table.h>

#include "tabular/csv_scanner.h"

namespace stoker::tabular {

struct CsvLayout {
  Dialect dialect{};
  /// From the header on.
  std::string_view text{};
  Place header{};
  /// What stands above the header, apart from Excel's "sep=" line; empty where that is only blank rows.
  std::string_view title{};
};

/// Works out the delimiter and finds the header, from the first rows. `text` is empty in the result where all are
/// blank. Throws an `IoError` with the reason alone.
CsvLayout find_layout(std::string_view text, const ReadOptions& options);

}  // namespace stoker::tabular
