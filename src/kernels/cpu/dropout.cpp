#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

at::Tensor dropout_forward(const at::Tensor& given, const at::Tensor& given_residual, const DeviceDropout& dropout,
                           at::ScalarType output_dtype) {
  const at::Tensor input = contiguous_floats(given);
  const at::Tensor residual = contiguous_floats(given_residual);
  const at::Tensor output = empty_floats(input.sizes());
  const int64_t width = input.dim() > 0 ? input.size(-1) : 1;
  const simd::Rows from{floats_of(input), width};
  const simd::Rows beside{floats_of(residual), residual.defined() ? width : 0};
  const simd::OutputRows to{mutable_floats_of(output), width};
  for_each_row(input.numel() / width, threads_for(input.numel()), [&](int64_t row, int64_t /*part*/) {
    cpu_kernels().drop(dropout.mask, row, from[row], beside[row], width, to[row]);
  });
  return in_dtype(output, output_dtype);
}

}  // namespace

DropoutKernel dropout_kernel() {
  return {.accepts = fit_cpu_kernels_mixed, .forward = dropout_forward};
}

}  // namespace stoker::fused::cpu
