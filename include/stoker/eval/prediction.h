#pragma once

#include <cstdint>
#include <functional>

#include <stoker/core/metrics.h>
#include <stoker/core/tensor_dict.h>

namespace stoker {

/// A whole data set's outputs, in its order and on the CPU. Batches of different widths are padded with -100.
struct EvalPrediction {
  at::Tensor predictions{};
  /// Undefined where the data has none.
  at::Tensor labels{};
  TensorDict extras{};
  /// The fields in `label_names` after the first.
  TensorDict other_labels{};
  /// Under `predict_top_k`, or from a model that returns its own best items: the id that each prediction scores.
  at::Tensor prediction_ids{};
};

/// For figures that need all predictions at once. It returns them without a prefix.
using ComputeMetrics = std::function<Metrics(const EvalPrediction&)>;

struct PredictionOutput : EvalPrediction {
  Metrics metrics{};
  int64_t num_samples = 0;
  int64_t num_batches = 0;
};

}  // namespace stoker
