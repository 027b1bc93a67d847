#include "tabular/parquet/column_view.h"

#include <array>
#include <cmath>
#include <string>
#include <type_traits>
#include <utility>

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/type.h>

#include "tabular/number_text.h"
#include "tabular/table_data.h"

namespace stoker::tabular {
namespace {

using arrow::Type;

std::shared_ptr<arrow::DataType> decoded_type(const std::shared_ptr<arrow::DataType>& type) {
  if (type->id() == Type::DICTIONARY) {
    return decoded_type(static_cast<const arrow::DictionaryType&>(*type).value_type());
  }
  return type->id() == Type::EXTENSION ? decoded_type(static_cast<const arrow::ExtensionType&>(*type).storage_type())
                                       : type;
}

bool is_plain_list(Type::type id) {
  return id == Type::LIST || id == Type::LARGE_LIST || id == Type::FIXED_SIZE_LIST;
}

ValueKind value_kind_of(const arrow::DataType& type) {
  const Type::type id = type.id();
  if (id == Type::NA) {
    return ValueKind::Null;
  }
  if (arrow::is_decimal(id)) {
    return static_cast<const arrow::DecimalType&>(type).scale() == 0 ? ValueKind::Whole : ValueKind::Real;
  }
  if (id == Type::BOOL || arrow::is_integer(id) || arrow::is_floating(id)) {
    return arrow::is_floating(id) ? ValueKind::Real : ValueKind::Whole;
  }
  if (id == Type::DURATION || arrow::is_temporal(id)) {
    return ValueKind::Time;
  }
  return arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id) ? ValueKind::Text : ValueKind::Unusable;
}

template <class Stored>
StoredNumber nanoseconds_at(const arrow::Array& array, int64_t index, int64_t per_tick) {
  const int64_t ticks = array.data()->GetValues<Stored>(1)[index];
  if (ticks > INT64_MAX / per_tick || ticks < INT64_MIN / per_tick) {
    return static_cast<double>(ticks) * static_cast<double>(per_tick);
  }
  return ticks * per_tick;
}

template <class TimeType>
int64_t nanoseconds_per_tick(const arrow::Array& array) {
  constexpr std::array<int64_t, 4> kByUnit = {1'000'000'000, 1'000'000, 1'000, 1};
  return kByUnit.at(static_cast<const TimeType&>(*array.type()).unit());
}

/// A cell has text for a decimal.
StoredNumber number_in(const Cell& cell) {
  return std::visit(
      []<class Value>(const Value& value) -> StoredNumber {
        if constexpr (std::is_same_v<Value, std::string_view>) {
          const std::optional<int64_t> whole = to_int64(value);
          return whole ? StoredNumber(*whole) : StoredNumber(to_double(value).value_or(HUGE_VAL));
        } else if constexpr (std::is_floating_point_v<Value>) {
          return std::isnan(value) ? StoredNumber() : StoredNumber(static_cast<double>(value));
        } else {
          return value;
        }
      },
      cell);
}

StoredNumber number_at(const arrow::Array& array, int64_t index) {
  if (array.IsNull(index)) {
    return {};
  }
  switch (array.type_id()) {
    case Type::BOOL:
      return int64_t{static_cast<const arrow::BooleanArray&>(array).Value(index) ? 1 : 0};
    case Type::UINT64: {
      const uint64_t value = static_cast<const arrow::UInt64Array&>(array).Value(index);
      return std::in_range<int64_t>(value) ? StoredNumber(static_cast<int64_t>(value)) : static_cast<double>(value);
    }
    case Type::DATE32:
      return nanoseconds_at<int32_t>(array, index, 86'400'000'000'000);
    case Type::DATE64:
      return nanoseconds_at<int64_t>(array, index, 1'000'000);
    case Type::TIME32:
      return nanoseconds_at<int32_t>(array, index, nanoseconds_per_tick<arrow::TimeType>(array));
    case Type::TIME64:
      return nanoseconds_at<int64_t>(array, index, nanoseconds_per_tick<arrow::TimeType>(array));
    case Type::TIMESTAMP:
      return nanoseconds_at<int64_t>(array, index, nanoseconds_per_tick<arrow::TimestampType>(array));
    case Type::DURATION:
      return nanoseconds_at<int64_t>(array, index, nanoseconds_per_tick<arrow::DurationType>(array));
    case Type::DICTIONARY: {
      const auto& encoded = static_cast<const arrow::DictionaryArray&>(array);
      return number_at(*encoded.dictionary(), encoded.GetValueIndex(index));
    }
    case Type::EXTENSION:
      return number_at(*static_cast<const arrow::ExtensionArray&>(array).storage(), index);
    default: {
      std::string scratch;
      return number_in(cell_at(array, index, scratch));
    }
  }
}

/// Calls `visit` with `array` as the list that it is.
template <class Visit>
auto visit_list(const arrow::Array& array, Visit visit) {
  switch (array.type_id()) {
    case Type::LARGE_LIST:
      return visit(static_cast<const arrow::LargeListArray&>(array));
    case Type::FIXED_SIZE_LIST:
      return visit(static_cast<const arrow::FixedSizeListArray&>(array));
    default:
      return visit(static_cast<const arrow::ListArray&>(array));
  }
}

}  // namespace

ColumnType column_type_of(const std::shared_ptr<arrow::DataType>& type) {
  const auto decoded = decoded_type(type);
  const bool is_list = is_plain_list(decoded->id());
  return {.kind = value_kind_of(is_list ? *decoded_type(decoded->field(0)->type()) : *decoded), .is_list = is_list};
}

ColumnView::ColumnView(std::shared_ptr<arrow::Array> column) : rows_(std::move(column)) {
  if (rows_->type_id() == Type::EXTENSION) {
    rows_ = std::shared_ptr(static_cast<const arrow::ExtensionArray&>(*rows_).storage());
  }
  items_ = is_plain_list(rows_->type_id()) ? visit_list(*rows_, [](const auto& list) { return list.values(); }) : rows_;
}

std::optional<ColumnView::Span> ColumnView::items(int64_t row) const {
  if (rows_->IsNull(row)) {
    return std::nullopt;
  }
  if (items_ == rows_) {
    return Span{.begin = row, .end = row + 1};
  }
  return visit_list(*rows_, [row](const auto& list) {
    return Span{.begin = list.value_offset(row), .end = list.value_offset(row) + list.value_length(row)};
  });
}

StoredNumber ColumnView::number(int64_t index) const {
  return number_at(*items_, index);
}

}  // namespace stoker::tabular
