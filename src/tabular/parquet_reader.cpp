#include <algorithm>
#include <exception>

#include <arrow/type.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/size_statistics.h>

#include <stoker/core/error.h>

#include "core/rethrow.h"
#include "runtime/memory.h"
#include "tabular/arrow_support.h"
#include "tabular/names.h"
#include "tabular/parquet/file.h"
#include "tabular/readers.h"

namespace stoker::tabular {
namespace {

Column read_parquet_column(parquet::arrow::FileReader& reader, size_t position, const TableData& table) {
  try {
    Column column;
    check_status(reader.ReadColumn(static_cast<int>(position), &column.values));
    if (column.values->length() != table.num_rows) {
      throw IoError(fmt::format("it has {} of the file's {} rows", column.values->length(), table.num_rows));
    }
    return column;
  } catch (const std::exception&) {
    rethrow_as<IoError>(fmt::format("column '{}'", table.header.names[position]));
  }
}

double bytes_per_value(const arrow::Field& field) {
  return std::max(field.type()->bit_width(), 1) / 8.0;
}

/// What the footer says of the values within a column's lists and structs, and of their text where the writer noted it.
double bytes_of_values(const parquet::arrow::SchemaField& column, const parquet::FileMetaData& footer) {
  double bytes = 0;
  for (const parquet::arrow::SchemaField& child : column.children) {
    bytes += bytes_of_values(child, footer);
  }
  for (int group = 0; column.is_leaf() && group < footer.num_row_groups(); ++group) {
    const auto chunk = footer.RowGroup(group)->ColumnChunk(column.column_index);
    bytes += static_cast<double>(chunk->num_values()) * bytes_per_value(*column.field);
    // A dictionary column holds each text once.
    if (const auto sizes = chunk->size_statistics(); sizes && column.field->type()->id() != arrow::Type::DICTIONARY) {
      bytes += static_cast<double>(sizes->unencoded_byte_array_data_bytes.value_or(0));
    }
  }
  return bytes;
}

/// A run of equal values takes a few bytes in the file, so its size says nothing of what it decodes to.
double decoded_bytes(const parquet::arrow::FileReader& reader, size_t position, const TableData& table) {
  try {
    const parquet::arrow::SchemaField& column = reader.manifest().schema_fields[position];
    return std::max(static_cast<double>(table.num_rows) * bytes_per_value(*column.field),
                    bytes_of_values(column, *reader.parquet_reader()->metadata()));
  } catch (const std::exception&) {
    rethrow_as<IoError>(fmt::format("column '{}'", table.header.names[position]));
  }
}

void check_rows_fit(const parquet::arrow::FileReader& reader, const std::vector<size_t>& chosen,
                    const TableData& table) {
  double bytes = 0;
  for (const size_t position : chosen) {
    bytes += decoded_bytes(reader, position, table);
  }
  if (bytes > static_cast<double>(host_memory_bytes())) {
    throw IoError(fmt::format(
        "its {} rows need more than this machine's memory; name fewer columns, or stream it with parquet_files",
        table.num_rows));
  }
}

}  // namespace

void read_parquet(const std::shared_ptr<arrow::io::RandomAccessFile>& file, const ReadOptions& options,
                  TableData& table) {
  const auto reader = open_parquet(file);
  std::shared_ptr<arrow::Schema> schema;
  check_status(reader->GetSchema(&schema));
  table.format = Format::Parquet;
  table.decimal_mark = options.decimal_mark.value_or('.');
  table.num_rows = reader->parquet_reader()->metadata()->num_rows();
  for (const auto& field : schema->fields()) {
    table.header.names.push_back(clean_name(field->name()));
  }
  const std::vector<size_t> chosen = table.header.choose(options.columns);
  check_rows_fit(*reader, chosen, table);
  for (const size_t position : chosen) {
    table.columns.push_back(read_parquet_column(*reader, position, table));
  }
  table.keep_names(chosen);
}

}  // namespace stoker::tabular
