#pragma once

#include <optional>

#include <ATen/core/Tensor.h>

#include <stoker/core/activation.h>

namespace stoker::fused {

/// Describes `at::linear` and the activation after it.
struct MlpLayer {
  at::Tensor weight{};
  at::Tensor bias{};
  Activation activation = Activation::None;
};

/// Runs the layers in as few operations as pays. A small network becomes one autograd node, which calls no operator,
/// keeps its activations in one buffer, and puts all gradients in another. Returns nothing unless the layers are valid,
/// not tiny, and of a dtype and device that the kernels take.
std::optional<at::Tensor> mlp_on_kernels(const at::Tensor& input, c10::ArrayRef<MlpLayer> layers);

/// Returns nothing unless the layer runs as one such node. Under autocast, only a small layer is quicker that way.
std::optional<at::Tensor> mlp_layer_on_kernels(const at::Tensor& input, const MlpLayer& layer);

}  // namespace stoker::fused
