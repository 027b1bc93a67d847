#pragma once

#include <stoker/nn/fused.h>

namespace stoker::fused {

inline constexpr int64_t kLogitChunkBytes = int64_t{1} << 28;

/// Computes `linear_cross_entropy` in one pass over the logits, without waiting for the device. `hidden` is [rows,
/// features] with at least one row, and `labels` is int64. A chunk has at least 64 rows. Beyond that, its logits take
/// at most `chunk_bytes`, and about twice as much with their log-softmax.
LossValue linear_cross_entropy_in_chunks(const at::Tensor& hidden, const at::Tensor& weight, const at::Tensor& labels,
                                         const LinearLossOptions& options, int64_t chunk_bytes = kLogitChunkBytes);

namespace plain {

/// Returns each row's cross-entropy in at least float32, and 0 for an ignored row. The columns of `logits` after the
/// first `classes` are padding. It changes the logits. With `writes_gradient`, they become the softmax minus the
/// target, with 0 in ignored rows and in the padding.
at::Tensor cross_entropy_rows(const at::Tensor& logits, const at::Tensor& labels, int64_t classes, int64_t ignore_index,
                              double smoothing, bool writes_gradient);

}  // namespace plain
}  // namespace stoker::fused
