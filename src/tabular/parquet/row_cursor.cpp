#include "tabular/parquet/row_cursor.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace stoker::tabular {

RowCursor::RowCursor(const Catalog& catalog, std::vector<RowGroup> groups, const DecodeRules& rules)
    : catalog_(&catalog), rules_(&rules), groups_(std::move(groups)) {}

std::vector<Row> RowCursor::read(int64_t begin, int64_t end) {
  std::vector<Row> rows;
  rows.reserve(static_cast<size_t>(end - begin));
  while (begin < end) {
    move_to(begin);
    const int64_t first = begin - group_begin_;
    const int64_t count = std::min({end - begin, groups_[group_].rows - first, kPieceRows});
    auto block = std::make_shared<std::vector<FeatureValues>>();
    for (FeatureDecoder& decoder : decoders_) {
      block->push_back(decoder.decode(first, first + count));
    }
    for (int64_t i = 0; i < count; ++i) {
      rows.push_back({.block = block, .index = static_cast<size_t>(i)});
    }
    begin += count;
  }
  return rows;
}

void RowCursor::move_to(int64_t row) {
  while (row >= group_begin_ + groups_[group_].rows) {
    group_begin_ += groups_[group_++].rows;
    decoders_.clear();
  }
  const RowGroup& group = groups_[group_];
  while (decoders_.size() < catalog_->features().size()) {
    decoders_.emplace_back(*catalog_, decoders_.size(), file(group.file), group, *rules_);
  }
}

/// Shuffled groups come back to a file many times, and its footer grows with their number.
const ParquetFile& RowCursor::file(size_t index) {
  constexpr size_t kMostOpenFiles = 16;
  if (const auto found = open_files_.find(index); found != open_files_.end()) {
    return found->second;
  }
  if (open_files_.size() == kMostOpenFiles) {
    open_files_.erase(open_files_.begin());
  }
  return open_files_.emplace(index, catalog_->open(index)).first->second;
}

}  // namespace stoker::tabular
