#pragma once

#include <optional>

#include <ATen/core/Tensor.h>

#include "kernels/batch_norm.h"

namespace stoker::fused {

/// Describes `at::conv2d` with zeros as its padding. The lists have one value for both axes, or one for each.
struct ConvolutionCall {
  at::Tensor input{};
  at::Tensor weight{};
  at::Tensor bias{};
  at::IntArrayRef stride{};
  at::IntArrayRef padding{};
  at::IntArrayRef dilation{};
  int64_t groups = 1;
};

/// Returns whether such a list gives both axes this value.
inline bool is_for_both_axes(at::IntArrayRef values, int64_t wanted) {
  return (values.size() == 1 || values.size() == 2) && values.front() == wanted && values.back() == wanted;
}

/// Returns nothing unless the call is valid, and a kernel is faster than LibTorch on it.
std::optional<at::Tensor> convolution_on_kernels(const ConvolutionCall& call);

/// Does the same with batch norm folded in, whose own input is not read. The norm must use its running statistics and
/// have no residual, and nothing may need a gradient.
std::optional<at::Tensor> folded_convolution_on_kernels(const ConvolutionCall& call, const BatchNormCall& norm);

}  // namespace stoker::fused
