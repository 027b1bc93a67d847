#include "tabular/parquet/row_share.h"

#include <algorithm>

namespace stoker::tabular {

RowShare::RowShare(int64_t all_rows, const LoaderOptions& options)
    : batch_size_(options.batch_size), turn_(options.batch_size * options.world_size), is_shuffled_(options.shuffle) {
  const int64_t in_whole_turns = all_rows / turn_ * batch_size_;
  const int64_t left_over = options.drop_last ? 0 : all_rows % turn_;
  if (is_shuffled_) {
    const auto start_of = [&](int64_t rank) {
      return (all_rows / options.world_size * rank) + std::min(rank, all_rows % options.world_size);
    };
    stretch_ = {.begin = start_of(options.rank), .end = start_of(options.rank + 1)};
    samples_ = options.drop_last ? in_whole_turns : stretch_.end - stretch_.begin;
    batches_ = std::min(samples_, (all_rows / turn_) + (left_over > 0 ? 1 : 0));
  } else {
    stretch_ = {.begin = options.rank * batch_size_, .end = all_rows};
    samples_ = in_whole_turns + std::clamp<int64_t>(left_over - stretch_.begin, 0, batch_size_);
    batches_ = (samples_ + batch_size_ - 1) / batch_size_;
  }
}

RowShare::Stretch RowShare::batch(int64_t index) const {
  if (is_shuffled_) {
    return {.begin = shuffled_start(index), .end = shuffled_start(index + 1)};
  }
  const int64_t begin = stretch_.begin + (index * turn_);
  return {.begin = begin, .end = std::min(begin + batch_size_, stretch_.end)};
}

/// A rank with one row fewer than the others may have to leave a row for its last batch.
int64_t RowShare::shuffled_start(int64_t index) const {
  return stretch_.begin + std::min(index * batch_size_, samples_ - (batches_ - index));
}

}  // namespace stoker::tabular
