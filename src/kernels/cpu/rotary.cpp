#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

at::Tensor rotary_forward(const at::Tensor& given, const Rotation& rotation, float direction) {
  const Tensors dense = {contiguous_floats(given), contiguous_floats(rotation.cosines),
                         contiguous_floats(rotation.sines)};
  const at::Tensor output = empty_floats(given.sizes());
  const int64_t half = rotation.sines.size(1);
  const simd::Rows from{floats_of(dense[0]), given.size(1)};
  const simd::Rows cosines{floats_of(dense[1]), half};
  const simd::Rows sines{floats_of(dense[2]), half};
  const simd::OutputRows to{mutable_floats_of(output), from.stride};
  for_each_row(given.size(0), threads_for(given.numel()), [&](int64_t row, int64_t /*part*/) {
    cpu_kernels().rotate({from.stride / (2 * half), half, cosines[row], sines[row], direction}, from[row], to[row]);
  });
  return in_dtype(output, given.scalar_type());
}

}  // namespace

RotaryKernel rotary_kernel() {
  return {.accepts = fit_cpu_kernels_mixed, .forward = rotary_forward};
}

}  // namespace stoker::fused::cpu
