#pragma once

#include <ATen/core/Tensor.h>

namespace stoker::fused {

/// Describes a linear layer that gets no gradient. Its weight may be stored in fewer bits than it is used in.
struct FrozenLayer {
  /// The shape is [outputs, inputs].
  at::Tensor weight{};
  /// Each row of a quantised weight is multiplied by its scale. For any other weight, this is undefined.
  at::Tensor scales{};
  at::Tensor bias{};

  at::Tensor weight_as(at::ScalarType dtype) const;
};

/// Computes the layer. The weight is widened for each pass, and no wide copy is kept between them.
at::Tensor frozen_linear(const at::Tensor& input, const FrozenLayer& layer);

/// Returns whether `frozen_linear_with_lora` has a kernel for these.
bool can_fuse_lora(const at::Tensor& input, const FrozenLayer& layer, const at::Tensor& down, const at::Tensor& up);
/// Adds `input * down^T * up^T * scale`, with no pass over memory of its own.
at::Tensor frozen_linear_with_lora(const at::Tensor& input, const FrozenLayer& layer, const at::Tensor& down,
                                   const at::Tensor& up, double scale);

}  // namespace stoker::fused
