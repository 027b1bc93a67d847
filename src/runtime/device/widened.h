#pragma once

#include <ATen/core/Tensor.h>

namespace stoker {

/// Converts a narrower floating-point tensor to float32, and returns any other tensor as it is.
inline at::Tensor widened(const at::Tensor& tensor) {
  return tensor.defined() && at::isReducedFloatingType(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
}

/// Does `tensor.to(dtype)`, without the dispatcher where that changes nothing.
inline at::Tensor in_dtype(const at::Tensor& tensor, at::ScalarType dtype) {
  return tensor.scalar_type() == dtype ? tensor : tensor.to(dtype);
}

}  // namespace stoker
