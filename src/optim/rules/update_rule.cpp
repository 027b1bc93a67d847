#include "optim/rules/update_rule.h"

#include <algorithm>
#include <cmath>

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/zeros_like.h>

#include "runtime/device/widened.h"

namespace stoker {

at::Tensor KernelCall::decayed(size_t i) const {
  const at::Tensor parameter = widened(parameters[i]);
  return weight_decay != 0 ? parameter.sub(times_learning_rate(parameter), weight_decay) : parameter;
}

at::Tensor KernelCall::bias_correction(size_t i, double beta) const {
  return steps[i].mul(std::log(beta)).expm1().neg();  // This keeps float32's precision when beta is near 1.
}

bool KernelCall::has_aten_kernel(const char* name) const {
  const at::Tensor& first = parameters.front();
  if (first.is_cpu() || first.is_cuda()) {
    return true;
  }
  const auto kernel =
      c10::Dispatcher::singleton().findSchema({name, learning_rate_on_device.defined() ? "tensor_lr" : ""});
  return kernel && kernel->hasKernelForDispatchKey(first.options().computeDispatchKey());
}

std::vector<at::Tensor> UpdateRule::initial_moments(const at::Tensor& parameter) const {
  std::vector<at::Tensor> moments(moment_names().size());
  std::ranges::generate(moments, [&] { return at::zeros_like(parameter); });
  return moments;
}

}  // namespace stoker
