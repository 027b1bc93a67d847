#pragma once

#include <ATen/core/Tensor.h>

namespace stoker::fused {

/// Holds the angles of rotary position embeddings (RoPE). Both tensors are float32, as [tokens, head size / 2].
struct Rotation {
  at::Tensor cosines{};
  at::Tensor sines{};
};

/// Rotates each head of [tokens, heads * head size]. The first half of a head is paired with its second half.
at::Tensor rotate(const at::Tensor& tokens, const Rotation& rotation);

}  // namespace stoker::fused
