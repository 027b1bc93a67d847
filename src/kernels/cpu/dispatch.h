#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/cpu/simd/kernels.h"
#include "runtime/device/widened.h"
#include "torch_compat/cpu_tensors.h"

namespace stoker {

/// Returns whether the SIMD kernels support this processor.
bool has_cpu_kernels();
/// Returns whether this is an x86-64 processor on which LibTorch must emulate bf16 products.
bool cpu_emulates_bfloat16();
/// Returns whether this processor has kernels, and each of `tensors` is either undefined or an ordinary, non-empty
/// float32 CPU tensor.
bool fit_cpu_kernels(at::ArrayRef<at::Tensor> tensors);
/// Does the same, but under autocast to bfloat16 it also takes that dtype. The kernel then computes in float32, and
/// returns the dtype that LibTorch would.
bool fit_cpu_kernels_mixed(at::ArrayRef<at::Tensor> tensors);
/// The backward pass has no autocast, so this always takes bfloat16.
bool fit_cpu_gradients(at::ArrayRef<at::Tensor> tensors);
/// Returns the SIMD kernels for the instruction set that LibTorch chose. Check `fit_cpu_kernels` first.
const simd::Kernels& cpu_kernels();

/// These four return null for an undefined tensor.
inline const float* floats_of(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.const_data_ptr<float>() : nullptr;
}
inline float* mutable_floats_of(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.mutable_data_ptr<float>() : nullptr;
}
inline simd::Values values_of(const at::Tensor& tensor) {
  return {tensor.defined() ? tensor.const_data_ptr() : nullptr, tensor.dtype() == at::kBFloat16};
}
inline simd::OutputValues mutable_values_of(const at::Tensor& tensor) {
  return {tensor.defined() ? tensor.mutable_data_ptr() : nullptr, tensor.dtype() == at::kBFloat16};
}

/// In these two, an undefined tensor stays undefined.
inline at::Tensor contiguous(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.contiguous() : tensor;
}
inline at::Tensor contiguous_floats(const at::Tensor& tensor) {
  return contiguous(widened(tensor));
}

inline at::Tensor empty_floats(at::IntArrayRef shape) {
  return empty_cpu_tensor(shape, at::kFloat);
}

}  // namespace stoker
