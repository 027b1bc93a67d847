#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/tabular/table.h>

#include "core/messages/range.h"
#include "runtime/platform/paths.h"
#include "tabular/names.h"
#include "tabular/readers.h"

namespace stoker::tabular {
namespace {

void check_options(const ReadOptions& options) {
  if (const auto mark = options.decimal_mark; mark && *mark != '.' && *mark != ',') {
    throw ArgumentError(fmt::format("decimal_mark must be '.' or ',', but is '{}'", *mark));
  }
  if (const auto mark = options.delimiter; mark && *mark != '\t' && (*mark == '"' || *mark < ' ' || *mark > '~')) {
    throw ArgumentError("delimiter must be a tab or a printable ASCII character other than a quote");
  }
  if (const auto mark = options.escape_char; mark && (*mark <= ' ' || *mark > '~' || mark == options.delimiter)) {
    throw ArgumentError("escape_char must be a visible ASCII character other than the delimiter");
  }
  Range::at_least(1).check("header_line", options.header_line.value_or(1));
}

void read_any_format(const std::filesystem::path& path, const ReadOptions& options, TableData& table) {
  Content content = open_content(path);
  try {
    content = decode_content(std::move(content));
    if (content.parquet) {
      read_parquet(content.parquet, options, table);
    } else if (looks_like_json(content.bytes, path)) {
      read_json_records(std::move(content.bytes), options, table);
    } else {
      read_csv(content.bytes, options, table);
    }
  } catch (const IoError& error) {
    throw IoError(fmt::format("cannot read {}: {}", table.file, error.what()));
  }
}

}  // namespace

Table read_table(const std::filesystem::path& path, const ReadOptions& options) {
  check_options(options);
  const std::string file = fmt::format("'{}'", to_utf8(path));
  TableData table{.file = file, .header = {.source = file}, .logger = options.logger};
  read_any_format(path, options, table);
  if (!options.json_field.empty() && table.format != Format::Json) {
    table.logger.warn(file + " is not JSON, so json_field does not apply to it");
  }
  if (table.num_rows == 0) {
    throw DataError(fmt::format("{} has no rows of data", table.header.source));
  }
  return Table(std::make_shared<const TableData>(std::move(table)));
}

Table::Table(std::shared_ptr<const TableData> data) : data_(std::move(data)) {}

int64_t Table::num_rows() const {
  return data_->num_rows;
}

std::vector<std::string> Table::column_names() const {
  return data_->header.names;
}

bool Table::has_column(std::string_view column) const {
  return !data_->header.matches(column).empty();
}

std::string Table::locate(int64_t row) const {
  Range::between(0, static_cast<double>(num_rows() - 1)).check("row", row);
  return fmt::format("{}, {}", data_->file, data_->place(row));
}

int64_t Table::row_in_file(int64_t row) const {
  Range::between(0, static_cast<double>(num_rows() - 1)).check("row", row);
  return data_->format == Format::Parquet ? row + 1 : data_->places[row].row;
}

std::vector<std::string> Table::texts(std::string_view column) const {
  const TextColumn values = text_column(column);
  std::vector<std::string> texts;
  texts.reserve(static_cast<size_t>(num_rows()));
  for (int64_t row = 0; row < num_rows(); ++row) {
    texts.push_back(values.at(row));
  }
  return texts;
}

TextColumn Table::text_column(std::string_view column) const {
  const size_t position = data_->header.find(column);
  int64_t empty = 0;
  int64_t first_empty = 0;
  data_->for_each_cell(position, [&](int64_t row, const Cell& cell) {
    if (is_blank(data_->text_of(cell, row, position)) && empty++ == 0) {
      first_empty = row;
    }
  });
  if (empty > 0) {
    data_->logger.warn(fmt::format("{}: the text is empty, as in {} of the {} rows",
                                   data_->locate(first_empty, position), empty, num_rows()));
  }
  return {data_, position};
}

}  // namespace stoker::tabular
