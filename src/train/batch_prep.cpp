#include "train/batch_prep.h"

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/data/nested.h>

#include "core/rethrow.h"
#include "core/ties.h"

namespace stoker {

at::Device device_of(const Model& model) {
  const TensorDict tensors = all_model_tensors(model);
  return tensors.empty() ? at::Device(at::kCPU) : tensors.begin()->second.device();
}

Batch prepare_batch(const Batch& batch, at::Device device) {
  Batch prepared;
  for (const auto& [name, tensor] : batch) {
    const at::Tensor sent = send_to_device(tensor, device);
    prepared.set(name, sent.defined() && sent.is_inference() ? sent.clone() : sent);
  }
  return prepared;
}

ModelOutput call_model(std::string_view activity, const Batch& batch,
                       const std::function<ModelOutput(const Batch&)>& step) {
  try {
    return step(batch);
  } catch (const c10::Error&) {
    rethrow_as<ModelError>(fmt::format("the model failed in {} on the batch {}", activity, describe(batch)));
  }
}

}  // namespace stoker
