#pragma once

#include <memory>

#include <stoker/models/gpt2.h>
#include <stoker/nn/fused_attention.h>

#include "pretrained/transformer.h"

namespace stoker::models {

/// Applies attention and then a feed-forward layer, each with a pre-norm and a residual connection.
class Gpt2Block final : public TransformerBlock {
 public:
  explicit Gpt2Block(const Gpt2Config& config);

  at::Tensor forward(const at::Tensor& hidden, const BlockInputs& inputs) override;
  /// Runs the block for generation. An empty KV `cache` is filled from a prompt. Otherwise it takes one more token for
  /// each row.
  at::Tensor forward_cached(const at::Tensor& hidden, const TokenLayout& layout, fused::KeyValueCache& cache);

 private:
  class SelfAttention;
  class FeedForward;

  at::Tensor after_attention(const at::Tensor& hidden, const at::Tensor& attention);

  double dropout_;
  LayerNorm ln_1_;
  std::shared_ptr<SelfAttention> attn_;
  LayerNorm ln_2_;
  std::shared_ptr<FeedForward> mlp_;
};

}  // namespace stoker::models
