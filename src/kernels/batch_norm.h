#pragma once

#include <optional>

#include <ATen/core/Tensor.h>

namespace stoker::fused {

/// Describes batch norm, and perhaps a residual and then a ReLU after it. Every tensor but the input may be undefined.
struct BatchNormCall {
  at::Tensor input{};
  at::Tensor weight{};
  at::Tensor bias{};
  at::Tensor running_mean{};
  at::Tensor running_variance{};
  bool uses_batch_statistics = true;
  double momentum = 0;
  double epsilon = 0;
  at::Tensor residual{};
  bool has_relu = false;
};

/// Returns whether every tensor but the input and the residual suits that many channels.
bool has_valid_parameters(const BatchNormCall& call, int64_t channels);

/// Returns nothing, and changes nothing, unless the call is valid and a kernel is faster than LibTorch on it.
std::optional<at::Tensor> batch_norm_on_kernels(const BatchNormCall& call);

}  // namespace stoker::fused
