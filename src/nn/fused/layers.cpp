#include "nn/fused/plain.h"

namespace stoker::fused {

at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias, Activation activation) {
  return plain::activate(at::linear(input, weight, bias), activation);
}

at::Tensor activate(const at::Tensor& input, Activation activation) {
  return plain::activate(input, activation);
}

at::Tensor dropout(const at::Tensor& input, double probability) {
  return at::dropout(input, probability, /*train=*/true);
}

at::Tensor dropout_add(const at::Tensor& input, const at::Tensor& residual, double probability) {
  return fused::dropout(input, probability) + residual;
}

at::Tensor normalize(const at::Tensor& input, const Norm& norm) {
  return plain::normalize(input, norm);
}

at::Tensor dropout_add_normalize(const at::Tensor& input, const at::Tensor& residual, double probability,
                                 const Norm& norm) {
  return normalize(dropout_add(input, residual, probability), norm);
}

LossValue linear_cross_entropy(const at::Tensor& hidden, const at::Tensor& weight, const at::Tensor& labels,
                               const LinearLossOptions& options) {
  return plain::linear_cross_entropy(hidden.reshape({-1, hidden.size(-1)}), weight, labels.flatten(), options);
}

TopK linear_top_k(const at::Tensor& hidden, const at::Tensor& weight, int64_t k, const TopKOptions& options) {
  return plain::linear_top_k(hidden, weight, k, options);
}

at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const AttentionOptions& options) {
  return plain::attention(query, key, value, options);
}

}  // namespace stoker::fused
