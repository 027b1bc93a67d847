#pragma once

#include <ATen/ops/constant_pad_nd.h>

#include <stoker/core/model_output.h>

namespace stoker::models {

/// Returns the labels that count, as a view of the batch's own, of which the host may have a copy.
inline at::Tensor counted_labels(const Batch& batch) {
  const at::Tensor labels = batch.find("labels");
  return batch.contains("shift_labels") || !labels.defined() ? batch.find("shift_labels") : labels.slice(-1, 1);
}

/// Lines `counted_labels`, or the host's copy of them, up with the positions that predict them.
inline at::Tensor next_tokens(const Batch& batch, const at::Tensor& counted) {
  return batch.contains("shift_labels") || !counted.defined() ? counted
                                                              : at::constant_pad_nd(counted, {0, 1}, kIgnoreIndex);
}

}  // namespace stoker::models
