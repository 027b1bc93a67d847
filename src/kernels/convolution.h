#pragma once

#include <optional>

#include <ATen/core/Tensor.h>

namespace stoker::fused {

/// Runs `at::conv2d` with a stride of 1 and this padding on every side. Returns nothing unless the call is valid, and a
/// kernel is faster than LibTorch on it.
std::optional<at::Tensor> convolution_on_kernels(const at::Tensor& input, const at::Tensor& weight,
                                                 const at::Tensor& bias, int64_t padding);

}  // namespace stoker::fused
