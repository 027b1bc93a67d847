#pragma once

#include <cstdint>
#include <optional>

#include <ATen/core/Tensor.h>

#include <stoker/core/activation.h>
#include <stoker/optim/loss.h>

// These fused layers make few passes over memory. Each runs Stoker's own kernels on float32 CPU tensors, as most do
// under autocast to bfloat16, and plain ATen operations otherwise. Dropout takes its seed from LibTorch's global
// generator.
namespace stoker::fused {

/// Returns `activation(input * weight^T + bias)`. `weight` is [outputs, inputs], and `bias` may be undefined.
at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias = {},
                  Activation activation = Activation::None);
at::Tensor activate(const at::Tensor& input, Activation activation);

/// Pass a `probability` of 0 in evaluation.
at::Tensor dropout(const at::Tensor& input, double probability);
/// Returns `dropout(input) + residual`. Both must have the same shape.
at::Tensor dropout_add(const at::Tensor& input, const at::Tensor& residual, double probability);

/// Describes a LayerNorm or an RMSNorm over the last dimension.
struct Norm {
  at::Tensor weight{};
  /// The bias may be undefined.
  at::Tensor bias{};
  double epsilon = 1e-5;
  /// RMSNorm divides by the root mean square, and does not subtract the mean.
  bool is_rms = false;
};

at::Tensor normalize(const at::Tensor& input, const Norm& norm);
/// Returns `normalize(dropout(input) + residual)`.
at::Tensor dropout_add_normalize(const at::Tensor& input, const at::Tensor& residual, double probability,
                                 const Norm& norm);

struct LinearLossOptions {
  at::Tensor bias{};
  int64_t ignore_index = kIgnoreIndex;
  double label_smoothing = 0.0;
};

/// Returns the cross-entropy of `linear(hidden, weight)` against class indices. It never holds all the logits at once.
LossValue linear_cross_entropy(const at::Tensor& hidden, const at::Tensor& weight, const at::Tensor& labels,
                               const LinearLossOptions& options = {});

struct TopKOptions {
  at::Tensor bias{};
  /// Row `i` lists the ids to exclude for row `i` of `hidden`. Negative ids are padding.
  at::Tensor excluded{};
};

/// Both tensors are [rows, k], best first. If fewer than k items remain, the rest have id -1 and a score of -infinity.
struct TopK {
  at::Tensor scores{};
  at::Tensor ids{};
};

/// Returns the top `k` of each row of `linear(hidden, weight)`, without a gradient. It never holds all the scores.
TopK linear_top_k(const at::Tensor& hidden, const at::Tensor& weight, int64_t k, const TopKOptions& options = {});

}  // namespace stoker::fused
