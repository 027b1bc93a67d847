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

/// Returns a contiguous tensor in the memory of `block`, from the element `offset` on. It is no view for autograd.
inline at::Tensor cpu_tensor_within(const at::Tensor& block, int64_t offset, at::IntArrayRef shape) {
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(block.storage()), c10::DispatchKeySet(c10::DispatchKey::CPU), block.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(shape);
  tensor.unsafeGetTensorImpl()->set_storage_offset(offset);
  return tensor;
}

}  // namespace stoker
