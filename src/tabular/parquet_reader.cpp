#include <algorithm>
#include <exception>

#include <arrow/type.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>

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

/// A run of equal values takes a few bytes in the file, so its size says nothing of what it decodes to.
void check_rows_fit(const arrow::Schema& schema, const std::vector<size_t>& chosen, int64_t rows) {
  double least_bytes = 0;
  for (const size_t position : chosen) {
    const int bits = std::max(schema.field(static_cast<int>(position))->type()->bit_width(), 1);
    least_bytes += static_cast<double>(rows) * bits / 8;
  }
  if (least_bytes > static_cast<double>(host_memory_bytes())) {
    throw IoError(fmt::format(
        "its {} rows need more than this machine's memory; name fewer columns, or stream it with parquet_files", rows));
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
  check_rows_fit(*schema, chosen, table.num_rows);
  for (const size_t position : chosen) {
    table.columns.push_back(read_parquet_column(*reader, position, table));
  }
  table.keep_names(chosen);
}

}  // namespace stoker::tabular
