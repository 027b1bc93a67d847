#include "optim/gradients.h"

#include <map>
#include <utility>

#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

namespace stoker {

std::vector<double> l2_norms(const std::vector<at::Tensor>& tensors) {
  const c10::NoGradGuard no_grad;
  struct Bucket {
    std::vector<at::Tensor> tensors;
    std::vector<size_t> positions;
  };
  std::map<std::pair<size_t, at::ScalarType>, Bucket> buckets;
  for (size_t i = 0; const at::Tensor& tensor : tensors) {
    Bucket& bucket = buckets[{std::hash<at::Device>()(tensor.device()), tensor.scalar_type()}];
    bucket.tensors.push_back(tensor.is_sparse() ? tensor.coalesce().values() : tensor);
    bucket.positions.push_back(i++);
  }
  std::vector<double> norms(tensors.size());
  for (const auto& [key, bucket] : buckets) {
    // A half-precision norm would overflow at 65504.
    const auto wider = at::isReducedFloatingType(key.second) ? std::optional(at::kFloat) : std::nullopt;
    const at::Tensor found = at::stack(at::_foreach_norm(bucket.tensors, 2, wider)).cpu().to(at::kDouble);
    for (size_t i = 0; i < bucket.positions.size(); ++i) {
      norms[bucket.positions[i]] = found.const_data_ptr<double>()[i];
    }
  }
  return norms;
}

void scale_gradients(const std::vector<at::Tensor>& parameters, double factor) {
  if (factor == 1.0) {
    return;
  }
  const c10::NoGradGuard no_grad;
  for (const at::Tensor& parameter : parameters) {
    if (parameter.grad().defined()) {
      parameter.grad().mul_(factor);
    }
  }
}

}  // namespace stoker
