#include <algorithm>
#include <exception>
#include <numeric>

#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/size_statistics.h>

#include <stoker/core/error.h>
#include <stoker/runtime/memory.h>

#include "core/messages/rethrow.h"
#include "tabular/arrow_support.h"
#include "tabular/names.h"
#include "tabular/parquet/file.h"
#include "tabular/readers.h"

namespace stoker::tabular {
namespace {

/// Refers to a column of the file, or a field within its structs.
struct ParquetField {
  const parquet::arrow::SchemaField* field = nullptr;
  /// These give the position of the file's column, and the number of structs between it and the field.
  int column = 0;
  int depth = 0;
};

/// A struct itself is listed only where it is asked for, so that the error can say what it holds.
void list_fields(const std::string& name, ParquetField place, const ReadOptions& options,
                 std::vector<ParquetField>& fields, Header& header) {
  const bool is_struct = place.field->field->type()->id() == arrow::Type::STRUCT;
  if (!is_struct || std::ranges::count(options.columns, folded_name(name), folded_name) > 0) {
    fields.push_back(place);
    header.names.push_back(clean_name(name));
  }
  if (is_struct) {
    for (const parquet::arrow::SchemaField& child : place.field->children) {
      list_fields(name + "." + child.field->name(), {&child, place.column, place.depth + 1}, options, fields, header);
    }
  }
}

void list_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) {
    leaves.push_back(field.column_index);
  }
  for (const parquet::arrow::SchemaField& child : field.children) {
    list_leaves(child, leaves);
  }
}

/// Reads none of the struct's other fields, which may be an image or a recording.
std::shared_ptr<arrow::ChunkedArray> read_struct_field(parquet::arrow::FileReader& reader, ParquetField place) {
  std::vector<int> groups(static_cast<size_t>(reader.num_row_groups()));
  std::iota(groups.begin(), groups.end(), 0);
  std::vector<int> leaves;
  list_leaves(*place.field, leaves);
  auto values = value_of(value_of(reader.GetRecordBatchReader(groups, leaves))->ToTable())->columns().at(0);
  for (int level = 0; level < place.depth; ++level) {
    values = value_of(values->Flatten()).at(0);
  }
  return values;
}

Column read_parquet_column(parquet::arrow::FileReader& reader, ParquetField place, size_t position,
                           const TableData& table) {
  try {
    Column column;
    if (place.depth > 0) {
      column.values = read_struct_field(reader, place);
    } else {
      check_status(reader.ReadColumn(place.column, &column.values));
    }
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

/// Estimates from the footer the size of the values within a column's lists and structs, and of their text if the
/// writer noted it.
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
double decoded_bytes(const parquet::arrow::FileReader& reader, const parquet::arrow::SchemaField& column,
                     size_t position, const TableData& table) {
  try {
    return std::max(static_cast<double>(table.num_rows) * bytes_per_value(*column.field),
                    bytes_of_values(column, *reader.parquet_reader()->metadata()));
  } catch (const std::exception&) {
    rethrow_as<IoError>(fmt::format("column '{}'", table.header.names[position]));
  }
}

void check_rows_fit(const parquet::arrow::FileReader& reader, const std::vector<ParquetField>& fields,
                    const std::vector<size_t>& chosen, const TableData& table) {
  double bytes = 0;
  for (const size_t position : chosen) {
    bytes += decoded_bytes(reader, *fields[position].field, position, table);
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
  table.format = Format::Parquet;
  table.decimal_mark = options.decimal_mark.value_or('.');
  table.num_rows = reader->parquet_reader()->metadata()->num_rows();
  std::vector<ParquetField> fields;
  for (int column = 0; const parquet::arrow::SchemaField& field : reader->manifest().schema_fields) {
    list_fields(field.field->name(), {.field = &field, .column = column++}, options, fields, table.header);
  }
  const std::vector<size_t> chosen = table.header.choose(options.columns);
  check_rows_fit(*reader, fields, chosen, table);
  for (const size_t position : chosen) {
    table.columns.push_back(read_parquet_column(*reader, fields[position], position, table));
  }
  table.keep_names(chosen);
}

}  // namespace stoker::tabular
