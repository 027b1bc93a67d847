#include "tabular/table_data.h"

#include <type_traits>
#include <utility>

#include <arrow/array.h>
#include <arrow/chunked_array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/float16.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "io/files/encoding.h"
#include "tabular/arrow_support.h"

namespace stoker::tabular {
namespace {

template <class Array>
auto value_at(const arrow::Array& array, int64_t index) {
  return static_cast<const Array&>(array).GetView(index);
}

std::string cell_text(const Cell& cell) {
  return std::visit(
      []<class Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, std::monostate>) {
          return std::string();
        } else {
          return fmt::to_string(value);
        }
      },
      cell);
}

}  // namespace

Cell cell_at(const arrow::Array& array, int64_t index, std::string& scratch) {
  if (array.IsNull(index)) {
    return {};
  }
  switch (array.type_id()) {
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return value_at<arrow::BinaryArray>(array, index);
    case arrow::Type::LARGE_STRING:
    case arrow::Type::LARGE_BINARY:
      return value_at<arrow::LargeBinaryArray>(array, index);
    case arrow::Type::STRING_VIEW:
    case arrow::Type::BINARY_VIEW:
      return value_at<arrow::BinaryViewArray>(array, index);
    case arrow::Type::FIXED_SIZE_BINARY:
      return value_at<arrow::FixedSizeBinaryArray>(array, index);
    case arrow::Type::INT8:
      return int64_t{value_at<arrow::Int8Array>(array, index)};
    case arrow::Type::INT16:
      return int64_t{value_at<arrow::Int16Array>(array, index)};
    case arrow::Type::INT32:
      return int64_t{value_at<arrow::Int32Array>(array, index)};
    case arrow::Type::INT64:
      return value_at<arrow::Int64Array>(array, index);
    case arrow::Type::UINT8:
      return int64_t{value_at<arrow::UInt8Array>(array, index)};
    case arrow::Type::UINT16:
      return int64_t{value_at<arrow::UInt16Array>(array, index)};
    case arrow::Type::UINT32:
      return int64_t{value_at<arrow::UInt32Array>(array, index)};
    case arrow::Type::HALF_FLOAT:
      return arrow::util::Float16::FromBits(value_at<arrow::HalfFloatArray>(array, index)).ToFloat();
    case arrow::Type::FLOAT:
      return value_at<arrow::FloatArray>(array, index);
    case arrow::Type::DOUBLE:
      return value_at<arrow::DoubleArray>(array, index);
    case arrow::Type::DICTIONARY: {
      const auto& encoded = static_cast<const arrow::DictionaryArray&>(array);
      return cell_at(*encoded.dictionary(), encoded.GetValueIndex(index), scratch);
    }
    case arrow::Type::EXTENSION:
      return cell_at(*static_cast<const arrow::ExtensionArray&>(array).storage(), index, scratch);
    default:  // This covers booleans, decimals, times, and unsigned integers that int64 may not hold.
      scratch = value_of(array.GetScalar(index))->ToString();
      return std::string_view(scratch);
  }
}

std::string describe_place(Place place, Format format) {
  if (place.line == place.row) {
    return fmt::format("line {}", place.line);
  }
  return fmt::format("line {} ({} {})", place.line, format == Format::Json ? "record" : "row", place.row);
}

void TableData::keep_names(const std::vector<size_t>& chosen) {
  std::vector<std::string> kept;
  kept.reserve(chosen.size());
  for (const size_t position : chosen) {
    kept.push_back(header.names[position]);
  }
  header.names = std::move(kept);
}

std::string TableData::place(int64_t row) const {
  return format == Format::Parquet ? fmt::format("row {}", row + 1) : describe_place(places[row], format);
}

std::string TableData::locate(int64_t row, size_t column) const {
  return fmt::format("{}, {}, column '{}'", file, place(row), shorten(header.names[column]));
}

std::string TableData::text_of(const Cell& cell, int64_t row, size_t column) const {
  std::string text = cell_text(cell);
  if (format == Format::Parquet && !is_utf8(text)) {
    throw DataError(locate(row, column) + ": this is binary data, not UTF-8 text");
  }
  return text;
}

void TableData::for_each_cell(size_t column, const std::function<void(int64_t row, const Cell& cell)>& visit) const {
  const auto& [values, nested_row, holds_json] = columns[column];
  if (nested_row) {
    throw DataError(fmt::format(
        "{}: there is a list or an object here, not a single value; an object's fields are columns such as '{}.name'",
        locate(*nested_row, column), shorten(header.names[column])));
  }
  if (arrow::is_nested(values->type()->storage_id())) {
    throw DataError(fmt::format("{}, column '{}': it holds {}, not single values", file, shorten(header.names[column]),
                                shorten(values->type()->ToString())));
  }
  int64_t row = 0;
  std::string scratch;
  for (const auto& chunk : values->chunks()) {
    for (int64_t index = 0; index < chunk->length(); ++index) {
      visit(row++, cell_at(*chunk, index, scratch));
    }
  }
}

}  // namespace stoker::tabular
