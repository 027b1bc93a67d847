#pragma once

#include <stoker/optim/loss.h>

namespace stoker {

struct DiceOptions {
  int64_t ignore_index;
  int64_t class_dim;
  double smooth;
};

/// Scores each sample alone, so that the loss is a mean over rows and gradient accumulation stays exact.
LossValue dice_loss(const at::Tensor& logits, const at::Tensor& labels, const DiceOptions& options);

}  // namespace stoker
