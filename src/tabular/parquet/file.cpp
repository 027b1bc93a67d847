#include "tabular/parquet/file.h"

#include <algorithm>
#include <exception>
#include <utility>

#include <arrow/array.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include <stoker/core/error.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "io/files/crc32.h"
#include "io/files/file.h"
#include "tabular/arrow_support.h"
#include "tabular/names.h"
#include "tabular/number_text.h"
#include "tabular/readers.h"

namespace stoker::tabular {
namespace {

std::shared_ptr<arrow::Scalar> partition_value(const std::string& text) {
  if (text == "__HIVE_DEFAULT_PARTITION__") {
    return arrow::MakeNullScalar(arrow::null());
  }
  if (const std::optional<int64_t> whole = to_int64(text)) {
    return arrow::MakeScalar(*whole);
  }
  const std::optional<double> real = plain_number(text, '.') == text ? to_double(text) : std::nullopt;
  return real ? arrow::MakeScalar(*real) : arrow::MakeScalar(text);
}

/// Parquet numbers the leaves of its schema, and a list has one.
int leaf_of(const parquet::arrow::SchemaField& field) {
  return field.children.empty() ? field.column_index : leaf_of(field.children.front());
}

struct StoredPieces {
  std::shared_ptr<parquet::arrow::FileReader> file;
  int group;
  int leaf;
  int64_t rows_left;
  std::string place;
  std::shared_ptr<arrow::RecordBatchReader> batches{};

  ColumnView operator()() {
    try {
      if (!batches) {
        batches = value_of(file->GetRecordBatchReader({group}, {leaf}));
      }
      const auto batch = value_of(batches->Next());
      if (!batch || batch->num_rows() != std::min(kPieceRows, rows_left)) {
        throw IoError("it has fewer rows than the footer says");
      }
      rows_left -= batch->num_rows();
      return ColumnView(batch->column(0));
    } catch (const std::exception&) {
      rethrow_as<IoError>("cannot read " + place);
    }
  }
};

}  // namespace

std::unique_ptr<parquet::arrow::FileReader> open_parquet(const std::shared_ptr<arrow::io::RandomAccessFile>& file) {
  try {
    // Reading ahead would start Arrow's thread pool in the host's process.
    parquet::ArrowReaderProperties properties(/*use_threads=*/false);
    properties.set_pre_buffer(false);
    properties.set_batch_size(kPieceRows);
    parquet::ReaderProperties pages;
    pages.set_page_checksum_verification(true);
    pages.enable_buffered_stream();  // Otherwise Arrow reads a row group's whole column at once.
    parquet::arrow::FileReaderBuilder builder;
    check_status(builder.Open(file, pages));
    return value_of(builder.properties(properties)->Build());
  } catch (const std::exception&) {
    rethrow_as<IoError>("it is Parquet, but damaged or cut short");
  }
}

ParquetFile::ParquetFile(const ParquetPath& location) : header_{.source = fmt::format("'{}'", to_utf8(location.path))} {
  const bool is_parquet = is_parquet_on_disk(location.path);
  std::shared_ptr<arrow::Schema> schema;
  try {
    if (!is_parquet) {
      throw IoError(path_exists(location.path) ? "it is not a Parquet file, or is cut short" : "there is no such file");
    }
    reader_ = open_parquet(open_content(location.path).parquet);
    check_status(reader_->GetSchema(&schema));
    const auto footer = reader_->parquet_reader()->metadata();
    for (int group = 0; group < footer->num_row_groups(); ++group) {
      group_rows_.push_back(std::max<int64_t>(footer->RowGroup(group)->num_rows(), 0));
    }
  } catch (const std::exception&) {
    rethrow_as<IoError>("cannot read " + header_.source);
  }
  for (const auto& field : schema->fields()) {
    header_.names.push_back(clean_name(field->name()));
    types_.push_back(field->type());
  }
  for (const auto& [name, text] : location.partitions) {
    if (header_.matches(name).empty()) {
      header_.names.push_back(clean_name(name));
      types_.push_back(partitions_.emplace_back(partition_value(text))->type);
    }
  }
}

uint32_t ParquetFile::checksum() const {
  const std::string footer = reader_->parquet_reader()->metadata()->SerializeToString();
  return crc32c(footer);
}

std::string ParquetFile::locate(size_t column) const {
  return fmt::format("{}, column '{}'", header_.source, shorten(header_.names[column]));
}

void ParquetFile::require_numbers(size_t column) const {
  if (const ValueKind kind = type(column).kind; kind == ValueKind::Text || kind == ValueKind::Unusable) {
    throw DataError(
        fmt::format("{}: it holds {}, but a feature is a number, a time or a list of them; {} it", locate(column),
                    shorten(types_[column]->ToString()),
                    kind == ValueKind::Text ? "give each value a number, or do without" : "flatten or drop"));
  }
}

PieceReader ParquetFile::read(size_t group, size_t column) const {
  if (const size_t stored = types_.size() - partitions_.size(); column >= stored) {
    const ColumnView same(value_of(arrow::MakeArrayFromScalar(*partitions_[column - stored], kPieceRows)));
    return [same] { return ColumnView(same); };
  }
  return StoredPieces{.file = reader_,
                      .group = static_cast<int>(group),
                      .leaf = leaf_of(reader_->manifest().schema_fields[column]),
                      .rows_left = group_rows_[group],
                      .place = locate(column)};
}

}  // namespace stoker::tabular
