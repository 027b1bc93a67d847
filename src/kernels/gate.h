#pragma once

#include <ATen/core/Tensor.h>

#include <stoker/core/activation.h>

namespace stoker::fused {

/// Returns `activation(gate) * value`, which with SiLU is SwiGLU.
at::Tensor gated(const at::Tensor& gate, const at::Tensor& value, Activation activation);

}  // namespace stoker::fused
