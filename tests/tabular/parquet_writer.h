#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/io/file.h>
#include <arrow/table.h>
#include <parquet/arrow/writer.h>

#include "tabular/arrow_support.h"

namespace stoker::test {

using ParquetColumns = std::vector<std::pair<std::string, std::shared_ptr<arrow::Array>>>;
using IdLists = std::vector<std::vector<int64_t>>;

template <class Value>
std::shared_ptr<arrow::Array> arrow_column(const std::vector<std::optional<Value>>& values) {
  typename arrow::CTypeTraits<Value>::BuilderType builder;
  for (const std::optional<Value>& value : values) {
    tabular::check_status(value ? builder.Append(*value) : builder.AppendNull());
  }
  return tabular::value_of(builder.Finish());
}

inline std::shared_ptr<arrow::Array> arrow_lists(const IdLists& lists) {
  const auto items = std::make_shared<arrow::Int64Builder>();
  arrow::ListBuilder builder(arrow::default_memory_pool(), items);
  for (const std::vector<int64_t>& list : lists) {
    tabular::check_status(builder.Append());
    tabular::check_status(items->AppendValues(list));
  }
  return tabular::value_of(builder.Finish());
}

/// Makes the folder, and returns `path`. Pages are small and plain, so that small files have many, but over the
/// 16 KB below which Arrow keeps the pages that it has read.
inline std::string write_parquet(const std::string& path, const ParquetColumns& columns, int64_t group_rows = 1000) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [name, array] : columns) {
    fields.push_back(arrow::field(name, array->type()));
    arrays.push_back(array);
  }
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  const auto file = tabular::value_of(arrow::io::FileOutputStream::Open(path));
  const auto properties = parquet::WriterProperties::Builder().disable_dictionary()->data_pagesize(20'000)->build();
  tabular::check_status(parquet::arrow::WriteTable(*arrow::Table::Make(arrow::schema(fields), arrays),
                                                   arrow::default_memory_pool(), file, group_rows, properties));
  tabular::check_status(file->Close());
  return path;
}

/// The rows from `first` up to `end`. Each has its number as "row", and as "items" up to three ids below 50.
inline ParquetColumns numbered_sessions(int64_t first, int64_t end) {
  std::vector<std::optional<int64_t>> rows;
  IdLists items;
  for (int64_t row = first; row < end; ++row) {
    rows.emplace_back(row);
    items.emplace_back(row % 4, row % 50);
  }
  return {{"row", arrow_column(rows)}, {"items", arrow_lists(items)}};
}

}  // namespace stoker::test
