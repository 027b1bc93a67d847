#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/cpu/simd/kernels.h"

namespace stoker::fused::cpu {

/// Views a tensor as a matrix over its last dimension. It is copied only if the kernels cannot read it in place.
class GemmOperand {
 public:
  explicit GemmOperand(const at::Tensor& tensor);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  const simd::Matrix& matrix() const { return matrix_; }

 private:
  at::Tensor memory_;
  int64_t columns_;
  int64_t rows_;
  simd::Matrix matrix_;
};

/// Runs the GEMM on LibTorch's threads. The result's bits do not depend on the thread count.
void gemm(const simd::GemmProblem& problem);

/// Runs that kernel on LibTorch's threads.
void through_activation(const simd::ActivatedRows& rows);

/// Works like `fit_cpu_kernels`, but returns false under autocast, which would run a GEMM in 16 bits.
bool fit_cpu_gemm(at::ArrayRef<at::Tensor> tensors);
/// Works like `fit_cpu_kernels_mixed`, for a kernel whose result has the `product_dtype`.
bool fit_cpu_gemm_mixed(at::ArrayRef<at::Tensor> tensors);
/// Does the same for a layer's input and its weights, which must be in float32.
bool fit_cpu_layer(at::ArrayRef<at::Tensor> inputs);
/// Returns the dtype that LibTorch gives to a product of such tensors.
at::ScalarType product_dtype();

}  // namespace stoker::fused::cpu
