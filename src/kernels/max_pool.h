#pragma once

#include <optional>

#include <ATen/core/Tensor.h>

namespace stoker::fused {

/// Runs `at::max_pool2d` with no dilation and no `ceil_mode`. Returns nothing unless the call is valid, and a kernel is
/// faster than LibTorch on it.
std::optional<at::Tensor> max_pool_on_kernels(const at::Tensor& input, at::IntArrayRef size, at::IntArrayRef stride,
                                              at::IntArrayRef padding);

}  // namespace stoker::fused
