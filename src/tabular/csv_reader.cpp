#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "core/text.h"
#include "tabular/arrow_support.h"
#include "tabular/csv_checks.h"
#include "tabular/csv_layout.h"
#include "tabular/names.h"
#include "tabular/readers.h"

namespace stoker::tabular {
namespace {

/// Many programs write tab-separated text with no quoting at all, so a value there may start with a stray quote.
bool has_plain_quotes(const CsvLayout& layout, bool has_header) {
  if (layout.dialect.delimiter != '\t' && layout.dialect.delimiter != kNoDelimiter) {
    return false;
  }
  const auto swallows_rows = [](const std::string& field) {
    return field.find('\n') != std::string::npos && field.find('\t') != std::string::npos;
  };
  Record record;
  bool is_suspect = false;
  for (CsvScanner quoted(layout.text, layout.dialect, layout.header); !is_suspect && quoted.next(record);) {
    is_suspect = record.fault != QuoteFault::None || std::ranges::any_of(record.fields, swallows_rows);
  }
  CsvScanner plain(layout.text, {.delimiter = layout.dialect.delimiter, .quoting = false}, layout.header);
  if (!is_suspect || !plain.next(record) || (has_header && record.text.find('"') != std::string_view::npos)) {
    return false;
  }
  for (const size_t size = record.fields.size(); plain.next(record);) {
    if (!record.is_empty() && record.fields.size() != size) {
      return false;
    }
  }
  return true;
}

bool repeats_header(const Record& row, const Record& header) {
  return header.width() > 1 && std::ranges::equal(row.fields, header.fields, {}, strip_spaces, strip_spaces);
}

bool looks_like_totals(const Record& row) {
  const std::string first = folded_name(row.fields.front());
  return row.width() > 1 && (first == "total" || first == "totals" || first == "total:" || first == "grand total");
}

void warn_at(const TableData& table, Place place, std::string_view message) {
  table.logger.warn(fmt::format("{}, {}: {}", table.file, describe_place(place, Format::Csv), message));
}

/// Stands for the header that a file lacks.
Record numbered_columns(Record first_row) {
  for (size_t i = 0; i < first_row.fields.size(); ++i) {
    first_row.fields[i] = std::to_string(i + 1);
  }
  return first_row;
}

void read_rows(CsvScanner& scanner, const Record& header, bool has_header, const std::vector<size_t>& chosen,
               TableData& table) {
  std::vector<arrow::LargeStringBuilder> builders(chosen.size());
  ShapeCheck shape(header);
  Record last;
  for (Record row; scanner.next(row);) {
    check_quotes(row);
    if (row.is_empty()) {
      continue;
    }
    if (has_header && repeats_header(row, header)) {
      warn_at(table, row.place, "this repeats the header, and is skipped");
      continue;
    }
    shape.add(row);
    for (size_t i = 0; i < chosen.size(); ++i) {
      check_status(builders[i].Append(row.fields[chosen[i]]));
    }
    table.places.push_back(row.place);
    std::swap(last, row);
  }
  if (const std::optional<Place> note = shape.finish()) {
    warn_at(table, *note, "there is a value to the right of the last column that has a name, and it is not read");
  }
  if (!last.fields.empty() && looks_like_totals(last)) {
    warn_at(table, last.place, "this looks like a row of totals, but is read as data; remove it if it is not");
  }
  table.num_rows = std::ssize(table.places);
  for (arrow::LargeStringBuilder& builder : builders) {
    table.columns.push_back({.values = finish_column(builder)});
  }
}

}  // namespace

void read_csv(std::string_view text, const ReadOptions& options, TableData& table) {
  // A tab is seldom part of a value, and with no header a stray quote could hide it from the search for a delimiter.
  const bool starts_with_tabs = text.substr(0, text.find('\n')).find('\t') != std::string_view::npos;
  const ReadOptions from_the_top{.delimiter = starts_with_tabs ? options.delimiter.value_or('\t') : options.delimiter,
                                 .header_line = options.header_line.value_or(1)};
  CsvLayout layout = find_layout(text, options.has_header ? options : from_the_top);
  layout.dialect.quoting = !has_plain_quotes(layout, options.has_header);
  CsvScanner scanner(layout.text, layout.dialect, layout.header);
  Record header;
  if (!scanner.next(header)) {
    return;
  }
  check_quotes(header);
  if (!options.has_header) {
    header = numbered_columns(std::move(header));
    scanner = CsvScanner(layout.text, layout.dialect, layout.header);
  }
  table.decimal_mark = options.decimal_mark;
  table.usual_decimal_mark = layout.dialect.delimiter == ';' ? ',' : '.';
  table.header.source =
      options.has_header ? fmt::format("{}, with its header on line {},", table.file, header.place.line) : table.file;
  for (const std::string& name : std::span(header.fields).first(header.width())) {
    table.header.names.push_back(clean_name(name));
  }
  const std::vector<size_t> chosen = table.header.choose(options.columns);
  table.keep_names(chosen);
  if (!layout.title.empty()) {
    warn_at(table, header.place,
            fmt::format("this is the header, so the lines above it are skipped, from: {}", shorten(layout.title)));
  }
  if (!layout.dialect.quoting) {
    table.logger.warn(table.file + " has quotes that enclose no value, so all its quotes are read as text");
  }
  read_rows(scanner, header, options.has_header, chosen, table);
}

}  // namespace stoker::tabular
