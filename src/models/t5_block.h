#pragma once

#include <memory>

#include "models/t5_positions.h"
#include "pretrained/transformer.h"

namespace stoker::models {

/// Holds a decoder block's KV caches during generation.
struct T5BlockCache {
  fused::KeyValueCache own;
  fused::KeyValueCache memory;
};

/// Applies self-attention, cross-attention in a decoder, and a feed-forward layer, each with a pre-norm and a residual
/// connection.
class T5Block final : public TransformerBlock {
 public:
  T5Block(const T5Config& config, T5Side side);

  at::Tensor forward(const at::Tensor& hidden, const BlockInputs& inputs) override;

  /// These two are for a decoder. `step` takes one token for each row, and `bias` is [heads, tokens so far].
  T5BlockCache start_cache(const at::Tensor& memory, const TokenLayout& memory_layout);
  at::Tensor step(const at::Tensor& hidden, const at::Tensor& bias, T5BlockCache& cache);

  /// A stack's position bias is saved under that of its first block.
  torch::nn::Module& self_attention();

 private:
  class Attention;
  class FeedForward;

  /// Holds one of the block's "layer.N".
  template <class Inner>
  struct Sublayer {
    std::shared_ptr<Inner> inner{};
    LayerNorm norm = nullptr;
  };

  double dropout_;
  Sublayer<Attention> self_;
  Sublayer<Attention> cross_;  // It is empty in an encoder.
  Sublayer<FeedForward> feed_forward_;
};

/// Gives `owner` a norm of that name.
LayerNorm add_t5_norm(torch::nn::Module& owner, const std::string& name, const T5Config& config);

}  // namespace stoker::models
