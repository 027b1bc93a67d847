#pragma once

#include <string_view>

#include <stoker/nn/fused.h>

namespace stoker::fused {

/// Runs LibTorch's GEMM, and then the bias and the activation, as one kernel where the device has it. It trusts the
/// shapes, which `fused::linear` checks.
at::Tensor linear_and_activate(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                               Activation activation);

/// Returns the activation for `gelu`'s argument `approximate`, or none if that is invalid.
constexpr Activation gelu_named(std::string_view form) {
  if (form == "tanh") {
    return Activation::GeluTanh;
  }
  return form == "none" ? Activation::Gelu : Activation::None;
}

}  // namespace stoker::fused
