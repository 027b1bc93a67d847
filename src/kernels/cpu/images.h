#pragma once

#include "kernels/cpu/dispatch.h"

namespace stoker::fused::cpu {

/// These two view a tensor that is contiguous in either layout.
inline simd::Images images_of(const at::Tensor& tensor) {
  return {values_of(tensor), tensor.size(1), tensor.size(2), tensor.size(3), !tensor.is_contiguous()};
}
inline simd::OutputImages mutable_images_of(const at::Tensor& tensor) {
  return {mutable_values_of(tensor), tensor.size(1), tensor.size(2), tensor.size(3), !tensor.is_contiguous()};
}

/// Copies the tensor only if it has neither layout.
inline at::Tensor in_either_layout(const at::Tensor& images) {
  return images.is_contiguous(at::MemoryFormat::ChannelsLast) ? images : images.contiguous();
}

}  // namespace stoker::fused::cpu
