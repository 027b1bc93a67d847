#pragma once

#include <string_view>

#include <ATen/core/Tensor.h>

// The kernels trust their arguments, so each layer checks them first. Each of these throws a `ModelError`.
namespace stoker::fused {

/// `layer` and `name` appear in the error message.
void require_shape(std::string_view layer, std::string_view name, const at::Tensor& tensor, at::IntArrayRef shape);
void require_features(std::string_view layer, const at::Tensor& input);
/// Checks that `weight` is [outputs, features of `input`], and that `bias` is undefined or [outputs].
void require_linear(std::string_view layer, const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias);
/// Returns how many query heads share each key, which must be a whole number.
int64_t heads_per_key(std::string_view layer, int64_t query_heads, int64_t key_heads);

}  // namespace stoker::fused
