#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <stoker/data/dataset.h>

namespace stoker {

struct WeightedSamplingOptions {
  /// Sets the number of draws in one epoch. The default is the size of the data set.
  std::optional<int64_t> num_samples{};
};

/// Draws from `dataset` with replacement, in proportion to `weights`, and anew in each epoch. A draw depends only on
/// the seed, the epoch and its position, so ranks and resumed runs agree. A sample that is drawn twice gets other
/// randomness each time.
std::shared_ptr<Dataset> weighted_sampling(std::shared_ptr<const Dataset> dataset, const at::Tensor& weights,
                                           const WeightedSamplingOptions& options = {});

/// Takes each sample's class, and returns the weights under which every class is drawn equally often. A sample whose
/// label is `kIgnoreIndex` is never drawn.
at::Tensor class_balanced_weights(const at::Tensor& labels);

}  // namespace stoker
