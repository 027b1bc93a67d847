#pragma once

#include <cstdint>
#include <optional>

#include <ATen/core/Tensor.h>

#include <stoker/core/activation.h>
#include <stoker/optim/loss.h>

// Layers that make few passes over memory. Each runs Stoker's own kernels on float32 CPU tensors, and plain ATen
// operations otherwise. Dropout takes its seed from LibTorch's global generator.
namespace stoker::fused {

/// `activation(input * weight^T + bias)`. `weight` is outputs by inputs, and `bias` may be undefined.
at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias = {},
                  Activation activation = Activation::None);
at::Tensor activate(const at::Tensor& input, Activation activation);

/// Pass a `probability` of 0 in evaluation.
at::Tensor dropout(const at::Tensor& input, double probability);
/// `dropout(input) + residual`, of one shape.
at::Tensor dropout_add(const at::Tensor& input, const at::Tensor& residual, double probability);

/// A norm over the last dimension.
struct Norm {
  at::Tensor weight{};
  /// It may be undefined.
  at::Tensor bias{};
  double epsilon = 1e-5;
  /// Divides by the root mean square, and subtracts no mean.
  bool is_rms = false;
};

at::Tensor normalize(const at::Tensor& input, const Norm& norm);
/// `normalize(dropout(input) + residual)`.
at::Tensor dropout_add_normalize(const at::Tensor& input, const at::Tensor& residual, double probability,
                                 const Norm& norm);

struct LinearLossOptions {
  at::Tensor bias{};
  int64_t ignore_index = kIgnoreIndex;
  double label_smoothing = 0.0;
};

/// The cross-entropy of `linear(hidden, weight)` against class indices, without ever holding all the logits.
LossValue linear_cross_entropy(const at::Tensor& hidden, const at::Tensor& weight, const at::Tensor& labels,
                               const LinearLossOptions& options = {});

struct TopKOptions {
  at::Tensor bias{};
  /// Rows by any number of ids that each row leaves out. Negative ones are padding.
  at::Tensor excluded{};
};

/// Both are rows by k, best first. Where fewer than k are left, the rest have the id -1 and a score of minus infinity.
struct TopK {
  at::Tensor scores{};
  at::Tensor ids{};
};

/// The `k` highest of `linear(hidden, weight)` in each row, without ever holding all the scores. It has no gradient.
TopK linear_top_k(const at::Tensor& hidden, const at::Tensor& weight, int64_t k, const TopKOptions& options = {});

}  // namespace stoker::fused
