#pragma once

#include <functional>
#include <string_view>

#include <stoker/core/model.h>

namespace stoker {

/// Where the model's first parameter or buffer is, or else the CPU.
at::Device device_of(const Model& model);

/// The batch on `device`, with copies of any tensors made under `InferenceMode`, which autograd cannot keep.
Batch prepare_batch(const Batch& batch, at::Device device);

/// Turns LibTorch's errors, which say nothing of the batch, into a `ModelError` that does. Others pass unchanged.
ModelOutput call_model(std::string_view activity, const Batch& batch,
                       const std::function<ModelOutput(const Batch&)>& step);

}  // namespace stoker
