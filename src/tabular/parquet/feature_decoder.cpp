#include "tabular/parquet/feature_decoder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include <fmt/format.h>

#include <stoker/core/error.h>

namespace stoker::tabular {
namespace {

template <class Number>
void append_bytes(Number number, std::vector<std::byte>& bytes) {
  bytes.resize(bytes.size() + sizeof(number));
  std::memcpy(&bytes[bytes.size() - sizeof(number)], &number, sizeof(number));
}

}  // namespace

FeatureDecoder::FeatureDecoder(const Catalog& catalog, size_t feature, const ParquetFile& file, const RowGroup& group,
                               const DecodeRules& rules)
    : feature_(&catalog.features()[feature]),
      rules_(&rules),
      dtype_(catalog.dtype(feature)),
      first_row_(group.first_row) {
  const size_t column = file.header().find(feature_->name);
  is_time_ = file.type(column).kind == ValueKind::Time;
  column_place_ = file.locate(column);
  next_piece_ = file.read(group.index, column);
}

FeatureValues FeatureDecoder::decode(int64_t begin, int64_t end) {
  FeatureValues values;
  for (row_ = begin; row_ < end; ++row_) {
    for (; !piece_ || pieces_read_ <= row_ / kPieceRows; ++pieces_read_) {
      piece_ = next_piece_();
    }
    if (const std::optional<ColumnView::Span> items = piece_->items(row_ % kPieceRows)) {
      const int64_t kept = std::min(items->end - items->begin, rules_->max_sequence_length.value_or(INT64_MAX));
      for (int64_t index = items->end - kept; index < items->end; ++index) {
        append(piece_->number(index), values);
      }
    } else if (feature_->is_list) {
      rules_->on_missing(*feature_, [this] { return locate(); });
    } else {
      append({}, values);
    }
    values.offsets.push_back(values.bytes.size());
  }
  return values;
}

void FeatureDecoder::append(const StoredNumber& number, FeatureValues& values) const {
  if (std::holds_alternative<std::monostate>(number)) {
    if (feature_->has_tag(kItemIdTag) && feature_->kind == FeatureKind::Categorical) {
      throw DataError(locate() + ": an item id is missing; fill it in, or remove it");
    }
    rules_->on_missing(*feature_, [this] { return locate(); });
    append(int64_t{0}, values);
  } else if (dtype_ == at::kLong) {
    append_bytes(as_whole(number), values.bytes);
  } else if (dtype_ == at::kDouble) {
    append_bytes(as_double(number), values.bytes);
  } else {
    const double real = is_time_ ? as_double(number) / 1e9 : as_double(number);
    if (std::abs(real) > std::numeric_limits<float>::max()) {
      throw DataError(fmt::format("{}: {} does not fit in float32; scale or replace it", locate(), real));
    }
    append_bytes(static_cast<float>(real), values.bytes);
  }
}

int64_t FeatureDecoder::as_whole(const StoredNumber& number) const {
  // pandas saves ids as floats once one of them is missing.
  const auto* real = std::get_if<double>(&number);
  if (real != nullptr && (*real != std::trunc(*real) || std::abs(*real) > 0x1p53)) {
    if (is_time_) {
      throw DataError(locate() + ": the time is outside the years 1678 to 2261, which int64 nanoseconds can hold");
    }
    throw DataError(fmt::format("{}: {} is not {}", locate(), *real,
                                *real == std::trunc(*real) ? "exact as an int64" : "a whole number, as an id must be"));
  }
  const int64_t whole = real != nullptr ? static_cast<int64_t>(*real) : std::get<int64_t>(number);
  if (feature_->kind == FeatureKind::Categorical && whole < 0) {
    throw DataError(fmt::format("{}: the id {} is negative; number the values from 0", locate(), whole));
  }
  if (feature_->kind == FeatureKind::Categorical && feature_->cardinality > 0 && whole >= feature_->cardinality) {
    throw DataError(fmt::format("{}: the id {} is outside the schema's range of 0 to {}; use a schema that covers it",
                                locate(), whole, feature_->cardinality - 1));
  }
  return whole;
}

std::string FeatureDecoder::locate() const {
  return fmt::format("{}, row {}", column_place_, first_row_ + row_ + 1);
}

}  // namespace stoker::tabular
