#pragma once

#include <optional>

#include <ATen/core/Tensor.h>

namespace stoker::fused {

/// Runs `at::bmm`. Returns nothing unless the call is valid, and a kernel is faster than LibTorch on it.
std::optional<at::Tensor> batched_product_on_kernels(const at::Tensor& left, const at::Tensor& right);

}  // namespace stoker::fused
