#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include <stoker/core/json_object.h>
#include <stoker/core/state_dict.h>

namespace torch::nn {
class Module;
}  // namespace torch::nn

// These functions save and load a module with compressed layers or adapters. `unwrap_model` gives a `Model`'s module.
namespace stoker {

/// Returns the largest rank among the compressed layers, or nothing if there are none.
std::optional<int64_t> svd_rank(const torch::nn::Module& module);

/// Returns false if an adapter cannot be merged, as with a bottleneck, or with LoRA on only one side of a tied weight.
bool has_dense_form(const torch::nn::Module& module);
/// Returns the `state_dict` of a plain module with the same outputs: SVD factors are multiplied out, and LoRA is
/// merged. The module is unchanged, and shares the tensors that needed no change. Throws a `ModelError` unless
/// `has_dense_form`.
TensorDict dense_state_dict(const torch::nn::Module& module);

/// Returns each layer's rank and adapters, with a format version. The result is empty if the module has neither.
JsonObject describe_structure(const torch::nn::Module& module);
/// Gives `module` exactly those ranks and adapters, so that its weights can be loaded. Until then, a layer whose rank
/// changed holds zeros. Nothing is frozen. If the description does not fit, this throws and changes nothing.
void apply_structure(torch::nn::Module& module, const JsonObject& structure);

/// Works like `load_weights`, but first gives `module` the ranks and adapters of the saved weights. `path` is a
/// file of weights, a checkpoint or an output folder. If the weights do not fit, this throws and changes nothing.
LoadReport load_adapted_weights(torch::nn::Module& module, const std::filesystem::path& path,
                                const LoadOptions& options = {});

}  // namespace stoker
