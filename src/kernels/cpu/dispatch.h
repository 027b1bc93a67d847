#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/cpu/simd/kernels.h"
#include "torch_compat/cpu_tensors.h"

namespace stoker {

/// Returns whether the SIMD kernels support this processor.
bool has_cpu_kernels();
/// Returns whether this is an x86-64 processor on which LibTorch must emulate bf16 products.
bool cpu_emulates_bfloat16();
/// Returns whether this processor has kernels, and each of `tensors` is either undefined or an ordinary, non-empty
/// float32 CPU tensor.
bool fit_cpu_kernels(at::ArrayRef<at::Tensor> tensors);
/// Returns the SIMD kernels for the instruction set that LibTorch chose. Check `fit_cpu_kernels` first.
const simd::Kernels& cpu_kernels();

/// These two return null for an undefined tensor.
inline const float* floats_of(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.const_data_ptr<float>() : nullptr;
}
inline float* mutable_floats_of(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.mutable_data_ptr<float>() : nullptr;
}

/// An undefined tensor stays undefined.
inline at::Tensor contiguous(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.contiguous() : tensor;
}

inline at::Tensor empty_floats(at::IntArrayRef shape) {
  return empty_cpu_tensor(shape, at::kFloat);
}

}  // namespace stoker
