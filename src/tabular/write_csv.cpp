#include <string_view>
#include <type_traits>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>
#include <stoker/tabular/write_csv.h>

#include "io/encoding.h"
#include "tabular/names.h"
#include "tabular/number_text.h"

namespace stoker::tabular {
namespace {

/// A label such as 3 or -1, which a spreadsheet shows just as it is written.
bool survives_as_number(std::string_view text) {
  const std::optional<double> value = to_double(plain_number(text, '.').value_or(""));
  return value && text.size() <= 11 && text.find('e') == std::string_view::npos && fmt::to_string(*value) == text;
}

bool needs_apostrophe(std::string_view text) {
  const std::string folded = folded_name(text);  // Some spreadsheets run a full-width "＝" too.
  const bool is_formula = folded.find_first_of("=+-@") == 0 || text.find_first_of("\t\r") == 0;
  const bool is_number_or_date = folded.find_first_of("0123456789") != std::string::npos &&
                                 folded.find_first_not_of("0123456789 .,:/+-e%$()") == std::string::npos;
  return (is_formula || is_number_or_date) && !survives_as_number(text);
}

void append_text(std::string& csv, std::string_view text, const CsvOptions& options) {
  // Always in quotes, since a spreadsheet may be set to cut at semicolons or tabs too.
  csv += options.for_spreadsheets && needs_apostrophe(text) ? "\"'" : "\"";
  for (const char c : with_valid_utf8(text)) {
    csv.append(c == '"' ? 2 : 1, c);
  }
  csv += '"';
}

void append_value(std::string& csv, const CsvColumn& column, size_t row, const CsvOptions& options) {
  std::visit(
      [&]<class Value>(const std::vector<Value>& values) {
        if constexpr (std::is_same_v<Value, std::string>) {
          append_text(csv, values[row], options);
        } else {
          csv += fmt::to_string(values[row]);
        }
      },
      column.values);
}

size_t count_values(const CsvColumn& column) {
  return std::visit([](const auto& values) { return values.size(); }, column.values);
}

}  // namespace

void write_csv(const std::filesystem::path& path, const std::vector<CsvColumn>& columns, const CsvOptions& options) {
  if (columns.empty()) {
    throw ArgumentError(fmt::format("cannot write '{}': there are no columns", path.string()));
  }
  const size_t rows = count_values(columns.front());
  std::string csv;
  for (const CsvColumn& column : columns) {
    if (count_values(column) != rows) {
      throw ArgumentError(fmt::format("cannot write '{}': column '{}' has {} values, but '{}' has {}", path.string(),
                                      column.name, count_values(column), columns.front().name, rows));
    }
    append_text(csv, column.name, options);
    csv += ',';
  }
  csv.back() = '\n';
  for (size_t row = 0; row < rows; ++row) {
    for (const CsvColumn& column : columns) {
      append_value(csv, column, row, options);
      csv += ',';
    }
    csv.back() = '\n';
  }
  // Without the mark, Excel takes UTF-8 for the system's code page.
  if (options.for_spreadsheets && !is_ascii(csv)) {
    csv.insert(0, "\xEF\xBB\xBF");
  }
  write_text_file(path, csv);
}

}  // namespace stoker::tabular
