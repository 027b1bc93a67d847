#pragma once

#include <stoker/nn/fused.h>

namespace stoker::fused {

/// Returns whether the activation's derivative follows from its output.
constexpr bool is_differentiated_by_output(Activation activation) {
  return activation == Activation::None || activation == Activation::Relu || activation == Activation::Tanh;
}

/// Returns whether these form a valid linear layer, of a dtype and shape on which a kernel is faster than LibTorch.
/// `inputs_dim` is the dimension of `matrix` that meets the input's features.
bool suits_stock_linear(const at::Tensor& input, const at::Tensor& matrix, int64_t inputs_dim, const at::Tensor& bias);

/// Runs `at::linear` on the kernel, and then ReLU or tanh if asked. It saves only what those two would save for the
/// backward pass. Check `suits_stock_linear` first.
at::Tensor stock_linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                        Activation activation = Activation::None);

}  // namespace stoker::fused
