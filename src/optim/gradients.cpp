#include "optim/gradients.h"

#include <algorithm>
#include <cmath>

#include <ATen/ops/_foreach_mul.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/tensor_dict.h>

namespace stoker {

std::vector<at::Tensor> gradients_of(const std::vector<at::Tensor>& parameters) {
  std::vector<at::Tensor> gradients;
  gradients.reserve(parameters.size());
  for (const at::Tensor& parameter : parameters) {
    if (const at::Tensor& gradient = parameter.grad(); gradient.defined()) {
      gradients.push_back(gradient);
    }
  }
  return gradients;
}

bool are_finite(const std::vector<at::Tensor>& tensors) {
  return std::ranges::all_of(l2_norms(tensors), [](double norm) { return std::isfinite(norm); });
}

double clip_factor(double grad_norm, double max_grad_norm) {
  return max_grad_norm > 0 ? std::min(1.0, max_grad_norm / (grad_norm + 1e-6)) : 1.0;
}

void scale_gradients(const std::vector<at::Tensor>& parameters, const DeviceScalar& factor) {
  if (factor.known() == 1) {
    return;
  }
  const c10::NoGradGuard no_grad;
  std::vector<at::Tensor> together;  // One foreach kernel is much faster on a GPU.
  for (const at::Tensor& gradient : gradients_of(parameters)) {
    const bool fits = !gradient.is_cpu() && gradient.scalar_type() == at::kFloat && gradient.layout() == at::kStrided &&
                      (together.empty() || gradient.device() == together.front().device());
    fits ? together.push_back(gradient) : multiply(gradient, factor);
  }
  if (!together.empty()) {
    at::_foreach_mul_(together, factor.to_tensor(together.front().options()));
  }
}

void require_scalable(const std::vector<at::Tensor>& parameters) {
  for (const at::Tensor& parameter : parameters) {
    if (parameter.requires_grad() && parameter.scalar_type() == at::kHalf) {
      throw ModelError(fmt::format(
          "a gradient scaler needs float32 weights, but one is {}; leave the model in float32, and let autocast narrow "
          "it",
          describe(parameter)));
    }
  }
}

bool has_norm(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && tensor.is_floating_point() && tensor.itemsize() > 1;
}

}  // namespace stoker
