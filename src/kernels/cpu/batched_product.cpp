#include <algorithm>

#include <ATen/Parallel.h>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

/// Each thread takes whole matrices. The bounds are from benchmarks/substitution.cpp.
bool batched_product_outruns_libtorch(const at::Tensor& left, const at::Tensor& right) {
  return left.size(0) >= 2 * int64_t{at::get_num_threads()} &&
         std::min({left.size(1), left.size(2), right.size(2)}) >= 16;
}

/// Holds matrices that the GEMM can read in place.
class Matrices {
 public:
  explicit Matrices(const at::Tensor& batch)
      : memory_(batch.stride(1) == 1 || batch.stride(2) == 1 ? batch : batch.contiguous()) {}

  simd::Matrix operator[](int64_t index) const {
    return {floats_of(memory_) + (index * memory_.stride(0)), memory_.stride(1), memory_.stride(2)};
  }

 private:
  at::Tensor memory_;
};

at::Tensor batched_product_forward(const at::Tensor& left, const at::Tensor& right) {
  const Matrices lefts(left);
  const Matrices rights(right);
  const int64_t rows = left.size(1);
  const int64_t depth = left.size(2);
  const int64_t columns = right.size(2);
  at::Tensor product = empty_floats({left.size(0), rows, columns});
  const simd::OutputRows results{mutable_floats_of(product), rows * columns};
  for_each_row(left.size(0), threads_for(product.numel() * depth / 16), [&](int64_t index, int64_t /*part*/) {
    cpu_kernels().gemm({rows, columns, depth, lefts[index], rights[index], {results[index], columns}},
                       thread_scratch(simd::kGemmScratch));
  });
  return product;
}

}  // namespace

BatchedProductKernel batched_product_kernel() {
  return {.accepts = fit_cpu_gemm,
          .outruns_libtorch = batched_product_outruns_libtorch,
          .forward = batched_product_forward};
}

}  // namespace stoker::fused::cpu
