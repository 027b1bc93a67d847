#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

#include "torch_compat/ordinary_tensor.h"

namespace stoker {

/// Returns whether the tensor's memory holds its float32 values directly, so that they can be read without dispatch.
inline bool is_ordinary_cpu_float(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.scalar_type() == at::kFloat && is_ordinary_tensor(tensor);
}

/// Returns an uninitialised CPU tensor. It bypasses the dispatcher, which costs more than a small allocation.
inline at::Tensor empty_cpu_tensor(at::IntArrayRef shape, at::ScalarType dtype,
                                   at::MemoryFormat layout = at::MemoryFormat::Contiguous) {
  return at::detail::empty_cpu(shape, dtype, /*pin_memory=*/false, layout);
}

}  // namespace stoker
