#pragma once

#include <memory>

#include <stoker/models/gpt2.h>

#include "models/transformer.h"

namespace stoker::models {

/// Attention, then a feed-forward layer, each after a norm and around a residual.
class Gpt2Block final : public TransformerBlock {
 public:
  explicit Gpt2Block(const Gpt2Config& config);

  at::Tensor forward(const at::Tensor& hidden, const BlockInputs& inputs) override;

 private:
  class SelfAttention;
  class FeedForward;

  double dropout_;
  LayerNorm ln_1_;
  std::shared_ptr<SelfAttention> attn_;
  LayerNorm ln_2_;
  std::shared_ptr<FeedForward> mlp_;
};

}  // namespace stoker::models
