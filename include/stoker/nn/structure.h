#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include <stoker/core/json_object.h>
#include <stoker/core/state_dict.h>

namespace torch::nn {
class Module;
}  // namespace torch::nn

// Saving and loading a module that has compressed layers or adapters. `unwrap_model` gives a `Model`'s module.
namespace stoker {

/// The largest rank among the compressed layers. Unset where there are none.
std::optional<int64_t> svd_rank(const torch::nn::Module& module);

/// False where an adapter cannot be merged: a bottleneck, or LoRA on just one side of a tied weight.
bool has_dense_form(const torch::nn::Module& module);
/// The `state_dict` of a plain module with the same outputs: factors multiplied out, and LoRA merged. The module stays
/// as it is, and shares the tensors that needed no change. Throws a `ModelError` without `has_dense_form`.
TensorDict dense_state_dict(const torch::nn::Module& module);

/// The ranks and adapters of each layer, with a format version. Empty for a module that has none.
JsonObject describe_structure(const torch::nn::Module& module);
/// Gives `module` those ranks and adapters and no others, ready for its weights to be loaded. Until then, a layer whose
/// rank changed holds zeros. It freezes nothing. Where the description does not fit, throws and changes nothing.
void apply_structure(torch::nn::Module& module, const JsonObject& structure);

/// `load_weights` that first gives `module` the ranks and adapters that the weights have. `path` is a safetensors file,
/// or a checkpoint or output folder. Where the weights do not fit, throws and changes nothing.
LoadReport load_adapted_weights(torch::nn::Module& module, const std::filesystem::path& path,
                                const LoadOptions& options = {});

}  // namespace stoker
