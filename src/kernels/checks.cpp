#include "kernels/checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/core/tensor_dict.h>

namespace stoker::fused {

void require_shape(std::string_view layer, std::string_view name, const at::Tensor& tensor, at::IntArrayRef shape) {
  if (!tensor.defined() || tensor.sizes() != shape) {
    throw ModelError(
        fmt::format("{} needs a {} of shape [{}], but got {}", layer, name, fmt::join(shape, ", "), describe(tensor)));
  }
}

void require_features(std::string_view layer, const at::Tensor& input) {
  if (!input.defined() || input.dim() == 0) {
    throw ModelError(
        fmt::format("{} needs an input with features along its last dimension, but got {}", layer, describe(input)));
  }
}

void require_linear(std::string_view layer, const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  require_features(layer, input);
  if (!weight.defined() || weight.dim() != 2 || weight.size(1) != input.size(-1)) {
    throw ModelError(fmt::format("{} has a weight of {}, which is not outputs by the {} features of its input, {}",
                                 layer, describe(weight), input.size(-1), describe(input)));
  }
  if (bias.defined()) {
    require_shape(layer, "bias", bias, {weight.size(0)});
  }
}

int64_t heads_per_key(std::string_view layer, int64_t query_heads, int64_t key_heads) {
  if (key_heads < 1 || query_heads < 1 || query_heads % key_heads != 0) {
    throw ModelError(
        fmt::format("{} cannot share {} heads of keys among {} heads of queries", layer, key_heads, query_heads));
  }
  return query_heads / key_heads;
}

}  // namespace stoker::fused
