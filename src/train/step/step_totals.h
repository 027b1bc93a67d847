#pragma once

#include <cstdint>
#include <vector>

#include "eval/loss_meter.h"

namespace stoker {

/// What one pass through a step's micro-batches adds up to, on one rank or on all.
struct StepTotals {
  LossMeter losses{};
  /// It is above 0 once a loss or a buffer was not finite.
  DeviceScalar found_non_finite{};
  /// The loss whose gradient was taken is `weighted_loss / weight`. With several loss terms, the logged loss differs.
  DeviceScalar weighted_loss{};
  DeviceScalar weight{};
  /// Each optimizer's gradients are to be divided by its entry.
  std::vector<DeviceScalar> gradient_weights{};
  DeviceScalar samples{};
  DeviceScalar tokens{};
  /// Over several ranks, this is the most that any had.
  int64_t batches = 0;
};

/// What one micro-batch adds to its step. A CUDA graph computes these numbers, and knows nothing else of the step.
struct MicroBatchSums {
  LossMeter losses{};
  DeviceScalar found_non_finite{};
  DeviceScalar weighted_loss{};
  DeviceScalar weight{};
  /// There is one for each optimizer.
  Scalars gradient_weights{};
  /// These two replace the step's.
  DeviceScalar expected_items{};
  bool is_scaled = false;

  std::vector<DeviceScalar*> numbers() {
    std::vector<DeviceScalar*> all = losses.numbers();
    all.insert(all.end(), {&found_non_finite, &weighted_loss, &weight, &expected_items});
    for (DeviceScalar& each : gradient_weights) {
      all.push_back(&each);
    }
    return all;
  }
};

/// How a rank's accumulated gradients relate to the sum over its items.
struct GradientScale {
  /// Each micro-batch's loss was weighted by its items over this number. It is 0 where `Trainer::backward` was not
  /// used.
  DeviceScalar expected_items{};
  /// This is the gradient scaler's factor under fp16 AMP.
  DeviceScalar loss_scale = 1;
  /// Whether the step is one whole batch, whose weight is 1 even where only the device knows its items.
  bool is_one_batch = false;

  DeviceScalar inverse_loss_scale() const {
    return loss_scale.known() ? 1 / loss_scale.read() : DeviceScalar(loss_scale.pending().reciprocal());
  }
  DeviceScalar items_per_weight() const { return where_positive(expected_items, expected_items, 1); }
  /// Returns the factor that turns the gradients into sums over items, which mean the same on every rank.
  DeviceScalar to_item_sums() const { return items_per_weight() * inverse_loss_scale(); }
};

}  // namespace stoker
