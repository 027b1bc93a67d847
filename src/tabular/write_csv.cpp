#include <algorithm>
#include <string_view>
#include <type_traits>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/tabular/write_csv.h>

#include "core/messages/range.h"
#include "io/files/encoding.h"
#include "io/files/file.h"
#include "tabular/names.h"
#include "tabular/number_text.h"

namespace stoker::tabular {
namespace {

/// Matches a label such as 3 or -1, which a spreadsheet shows just as it is written.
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
  // Text is always quoted, since a spreadsheet may be set to cut at semicolons or tabs too.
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

std::string header_line(const std::filesystem::path& path, const std::vector<CsvColumn>& columns,
                        const CsvOptions& options) {
  if (columns.empty()) {
    throw ArgumentError(fmt::format("cannot write '{}': there are no columns", to_utf8(path)));
  }
  std::string csv;
  for (const CsvColumn& column : columns) {
    if (count_values(column) != count_values(columns.front())) {
      throw ArgumentError(fmt::format("cannot write '{}': column '{}' has {} values, but '{}' has {}", to_utf8(path),
                                      column.name, count_values(column), columns.front().name,
                                      count_values(columns.front())));
    }
    append_text(csv, column.name, options);
    csv += ',';
  }
  csv.back() = '\n';
  return csv;
}

std::string row_lines(const std::vector<CsvColumn>& columns, const CsvOptions& options) {
  std::string csv;
  for (size_t row = 0; row < count_values(columns.front()); ++row) {
    for (const CsvColumn& column : columns) {
      append_value(csv, column, row, options);
      csv += ',';
    }
    csv.back() = '\n';
  }
  return csv;
}

bool has_only_ascii(const std::vector<CsvColumn>& columns) {
  return std::ranges::all_of(columns, [](const CsvColumn& column) {
    const auto* texts = std::get_if<std::vector<std::string>>(&column.values);
    return is_ascii(column.name) && (texts == nullptr || std::ranges::all_of(*texts, is_ascii));
  });
}

/// Without the mark, Excel takes UTF-8 for the system's code page.
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

void write_text(AtomicFile& file, std::string_view text) {
  file.write(text.data(), text.size());
}

}  // namespace

void write_csv(const std::filesystem::path& path, const std::vector<CsvColumn>& columns, const CsvOptions& options) {
  const std::string header = header_line(path, columns, options);
  AtomicFile file(path);
  write_text(file, options.for_spreadsheets && !has_only_ascii(columns) ? kByteOrderMark : "");
  write_text(file, header);
  write_text(file, row_lines(columns, options));
  file.commit();
}

void write_csv_in_batches(const std::filesystem::path& path, int64_t num_rows,
                          const std::function<std::vector<CsvColumn>(int64_t begin, int64_t end)>& rows,
                          const CsvOptions& options) {
  constexpr int64_t kBatch = 4096;
  Range::at_least(0).check("num_rows", num_rows);
  const auto batch_from = [&](int64_t begin) { return rows(begin, std::min(begin + kBatch, num_rows)); };
  const std::string header = header_line(path, batch_from(0), options);
  bool is_all_ascii = is_ascii(header);
  for (int64_t begin = 0; options.for_spreadsheets && is_all_ascii && begin < num_rows; begin += kBatch) {
    is_all_ascii = has_only_ascii(batch_from(begin));
  }
  AtomicFile file(path);
  write_text(file, options.for_spreadsheets && !is_all_ascii ? kByteOrderMark : "");
  write_text(file, header);
  for (int64_t begin = 0; begin < num_rows; begin += kBatch) {
    const std::vector<CsvColumn> columns = batch_from(begin);
    if (header_line(path, columns, options) != header) {
      throw ArgumentError(fmt::format("cannot write '{}': the rows from {} on have other columns than the first",
                                      to_utf8(path), begin));
    }
    write_text(file, row_lines(columns, options));
  }
  file.commit();
}

}  // namespace stoker::tabular
