#pragma once

#include <optional>

#include <stoker/optim/loss.h>

namespace stoker {

/// Computes `cross_entropy` of [rows, classes] logits against one int64 label for each row, in one operation. Returns
/// nothing if no kernel applies, or if a label is out of range.
std::optional<LossValue> cross_entropy_on_kernels(const at::Tensor& logits, const at::Tensor& labels,
                                                  const CrossEntropyOptions& options);

/// Works like `cross_entropy` against class indices, but takes log-probabilities and does no label smoothing.
LossValue negative_log_likelihood(const at::Tensor& log_probabilities, const at::Tensor& labels,
                                  const CrossEntropyOptions& options);

}  // namespace stoker
