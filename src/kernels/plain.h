#pragma once

#include <stoker/nn/fused.h>
#include <stoker/nn/fused_attention.h>

// These are the fused layers in plain ATen operations, for every device and dtype. The tests compare kernels with them.
namespace stoker::fused::plain {

/// At most this many scores exist at once, which is 64 MB of float32.
inline constexpr int64_t kScoresAtOnce = int64_t{1} << 24;

at::Tensor activate(const at::Tensor& input, Activation activation);
/// Returns the gradient before ReLU, tanh or no activation.
at::Tensor gradient_from_output(const at::Tensor& result, const at::Tensor& gradient, Activation activation);
at::Tensor normalize(const at::Tensor& input, const Norm& norm);
/// `hidden` is [rows, features], and `labels` has one label for each row.
LossValue linear_cross_entropy(const at::Tensor& hidden, const at::Tensor& weight, const at::Tensor& labels,
                               const LinearLossOptions& options);
TopK linear_top_k(const at::Tensor& hidden, const at::Tensor& weight, int64_t k, const TopKOptions& options);

/// These two convert between packed [tokens, features] and padded [rows, heads, length, head size].
at::Tensor by_head(const at::Tensor& tokens, const TokenLayout& layout, int64_t heads);
at::Tensor from_heads(const at::Tensor& padded, const TokenLayout& layout);

/// Repeats the heads of grouped keys or values, so that each query head has its own.
at::Tensor for_every_head(const at::Tensor& tokens, const AttentionOptions& options);
inline bool window_hides_keys(const AttentionOptions& options) {
  return options.sliding_window && *options.sliding_window < options.layout.length();
}

/// Holds arguments for `scaled_dot_product_attention`.
struct PaddedAttention {
  at::Tensor query{};
  at::Tensor key{};
  at::Tensor mask{};
  bool is_causal = false;
};

/// Converts packed tokens and their layouts to padded tensors and a mask.
PaddedAttention padded_attention(const at::Tensor& query, const at::Tensor& key, const AttentionOptions& options);
at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const AttentionOptions& options);
/// Computes the same without dropout, in explicit matmuls, which have a second derivative.
at::Tensor attention_by_matmul(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                               const AttentionOptions& options);

}  // namespace stoker::fused::plain
