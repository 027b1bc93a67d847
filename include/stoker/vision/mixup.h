#pragma once

#include <cstdint>

#include <stoker/data/collator.h>

namespace stoker::vision {

struct MixupOptions {
  /// Mixup blends two images, at a ratio from the beta distribution with this parameter. 0 turns it off.
  double mixup_alpha = 0.2;
  /// CutMix pastes a rectangle from another image, with a share of the area from the same distribution. 0 turns it off.
  double cutmix_alpha = 1.0;
  /// This fraction of the batches is mixed, half of them in each way if both are on.
  double probability = 1.0;
};

/// Stacks the samples, and mixes each one's "inputs" with its neighbour's. Class "labels" become probabilities, which
/// `cross_entropy` takes. Masks are pasted too, so they allow only CutMix. The collator is `training_only`.
Collator mixup_collator(int64_t num_classes, const MixupOptions& options = {});

}  // namespace stoker::vision
