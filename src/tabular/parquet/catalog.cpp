#include "tabular/parquet/catalog.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>

#include "io/files/crc32.h"
#include "runtime/platform/paths.h"

namespace stoker::tabular {

Catalog::Catalog(const DataFiles& files) : schema_(files.schema), paths_(list_parquet_files(files.paths)) {
  if (schema_.empty()) {
    throw ArgumentError(fmt::format("the schema for '{}' has no features", to_utf8(files.paths.front())));
  }
  for (const Feature& feature : schema_) {
    dtypes_.push_back(feature.kind == FeatureKind::Continuous ? at::kFloat : at::kLong);
  }
  for (const ParquetPath& path : paths_) {
    add_file(ParquetFile(path));
  }
}

void Catalog::add_file(const ParquetFile& file) {
  int64_t first_row = 0;
  for (size_t index = 0; index < file.group_rows().size(); ++index) {
    const int64_t rows = file.group_rows()[index];
    groups_.push_back({.file = checksums_.size(), .index = index, .first_row = first_row, .rows = rows});
    first_row += rows;
  }
  num_rows_ += first_row;
  checksums_.push_back(file.checksum());
  // The columns of an empty part have whatever type its writer guessed.
  for (size_t i = 0; first_row > 0 && i < schema_.size(); ++i) {
    const Feature& feature = features()[i];
    const size_t column = file.header().find(feature.name);
    file.require_numbers(column);
    const ColumnType type = file.type(column);
    if (type.is_list != feature.is_list && (type.is_list || type.kind != ValueKind::Null)) {
      throw DataError(fmt::format("{}: it holds {}, but the schema says it is {}; correct the schema",
                                  file.locate(column), type.is_list ? "lists" : "single values",
                                  feature.is_list ? "a list" : "not a list"));
    }
    if (feature.kind == FeatureKind::Categorical && type.kind == ValueKind::Time) {
      throw DataError(file.locate(column) +
                      ": it holds times, but the schema says it is categorical; correct the schema");
    }
    if (feature.kind == FeatureKind::Other && type.kind == ValueKind::Real) {
      dtypes_[i] = at::kDouble;
    }
  }
}

std::string Catalog::fingerprint() const {
  std::string all = fmt::format("{}", schema_.names());
  for (size_t file = 0; file < paths_.size(); ++file) {
    all += fmt::format("{}{}", checksums_[file], paths_[file].partitions);
  }
  return fmt::format("{} rows of {} features in {} files, checksum {:08x}", num_rows_, schema_.size(), paths_.size(),
                     crc32c(all));
}

ParquetFile Catalog::open(size_t file) const {
  ParquetFile opened(paths_[file]);
  if (opened.checksum() != checksums_[file]) {
    throw DataError(opened.header().source + " has changed since the loader was made; leave it alone during a run");
  }
  return opened;
}

}  // namespace stoker::tabular
