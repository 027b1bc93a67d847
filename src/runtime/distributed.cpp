#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/stack.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/runtime/distributed.h>

#include "runtime/launch.h"
#include "runtime/ranks.h"

namespace stoker {

int64_t get_rank() {
  return launch().rank;
}

int64_t get_local_rank() {
  return launch().local_rank;
}

int64_t get_world_size() {
  return launch().world_size;
}

bool is_main_process() {
  return get_rank() == 0;
}

double reduce_value(double value, Reduction reduction) {
  return reduce_value(at::scalar_tensor(value, at::kDouble), reduction).item<double>();
}

at::Tensor reduce_value(const at::Tensor& value, Reduction reduction) {
  if (!value.defined()) {
    throw ArgumentError("reduce_value was given an undefined tensor");
  }
  std::vector<at::Tensor> values;
  for (const SavedState& message : Ranks::launched().gather("in reduce_value", {.tensors = {{"value", value}}})) {
    const at::Tensor& other = values.emplace_back(message.tensors["value"].detach());
    if (other.sizes() != value.sizes() || other.scalar_type() != value.scalar_type()) {
      throw ArgumentError(fmt::format("reduce_value was given {} on rank {}, but {} on rank {}", describe(value),
                                      get_rank(), describe(other), values.size() - 1));
    }
  }
  const bool is_narrow =
      at::isReducedFloatingType(value.scalar_type());  // Its sum may overflow where its mean does not.
  at::Tensor result = at::stack(values).sum(0, /*keepdim=*/false, is_narrow ? std::optional(at::kFloat) : std::nullopt);
  if (reduction == Reduction::Mean) {
    result = result.div(get_world_size());
  }
  return result.to(value.device(), is_narrow ? value.scalar_type() : result.scalar_type());
}

void barrier() {
  Ranks::launched().gather("at a barrier", 0);
}

}  // namespace stoker
