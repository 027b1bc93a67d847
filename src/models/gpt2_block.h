#pragma once

#include <memory>

#include <torch/nn/module.h>
#include <torch/nn/modules/normalization.h>

#include <stoker/models/gpt2.h>

namespace stoker::models {

torch::nn::LayerNorm gpt2_layer_norm(const Gpt2Config& config);

/// Attention, then a feed-forward layer, each after a norm and around a residual.
class Gpt2Block : public torch::nn::Module {
 public:
  explicit Gpt2Block(const Gpt2Config& config);

  /// `mask` is true where a query may see a key. Undefined is plain causal attention.
  at::Tensor forward(const at::Tensor& hidden, const at::Tensor& mask);

 private:
  class Conv1d;
  class Attention;
  class FeedForward;

  torch::nn::LayerNorm ln_1_;
  std::shared_ptr<Attention> attn_;
  torch::nn::LayerNorm ln_2_;
  std::shared_ptr<FeedForward> mlp_;
};

}  // namespace stoker::models
