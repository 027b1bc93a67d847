#include "kernels/orthogonalize.h"

#include <ATen/ops/addmm.h>

#include "kernels/device_kernels.h"

namespace stoker::fused {

void orthogonalize(const std::vector<at::Tensor>& matrices, const NewtonSchulz& iteration) {
  if (const OrthogonalizeKernel* kernel = find_kernel(&DeviceKernels::orthogonalize, matrices)) {
    kernel->run(matrices, iteration);
    return;
  }
  const auto [a, b, c] = iteration.coefficients;
  for (const at::Tensor& matrix : matrices) {
    const at::Tensor wide = matrix.size(0) > matrix.size(1) ? matrix.t() : matrix;
    // The iteration is stable in bfloat16, which a GPU multiplies many times as fast.
    const at::ScalarType dtype =
        matrix.is_cuda() && matrix.scalar_type() == at::kFloat ? at::kBFloat16 : matrix.scalar_type();
    at::Tensor x = wide.div(wide.norm().clamp_min(iteration.epsilon)).to(dtype);
    for (int64_t step = 0; step < iteration.steps; ++step) {
      const at::Tensor gram = x.mm(x.t());
      x = at::addmm(x, at::addmm(gram, gram, gram, b, c), x, a);
    }
    wide.copy_(x);
  }
}

}  // namespace stoker::fused
