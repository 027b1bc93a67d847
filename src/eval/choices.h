#pragma once

#include <string_view>

#include <stoker/eval/metric.h>

#include "eval/readback_queue.h"

namespace stoker {

/// `predicted` and `labels` are int64 tensors of the same shape.
struct Choices {
  at::Tensor predicted;
  at::Tensor labels;
  bool are_yes_or_no = false;
};

/// Returns the classes that the model chose and the true ones. An error in the labels' values is thrown by `readbacks`.
Choices choices_of(const ModelOutput& output, const Batch& batch, const ClassOptions& options, std::string_view metric,
                   ReadbackQueue& readbacks);

}  // namespace stoker
