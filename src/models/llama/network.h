#pragma once

#include <memory>
#include <vector>

#include "models/llama/block.h"
#include "models/llama/rope.h"
#include "models/token_range.h"

namespace stoker::models {

/// Holds the layers of a model of the Llama family, which it registers with `owner`.
class LlamaNetwork {
 public:
  LlamaNetwork(torch::nn::Module& owner, const LlamaConfig& config);

  /// Returns the last block's output as [rows, length, features], with zeros at padding. `caches` is for generation,
  /// and may be null.
  at::Tensor hidden_states(const TokenRange& range, const TokenInputs& inputs, bool may_be_packed,
                           std::vector<fused::KeyValueCache>* caches = nullptr);
  // These two take any of those states.
  at::Tensor logits(const at::Tensor& hidden);
  LossValue loss(const at::Tensor& hidden, const at::Tensor& labels);

  const Rope& rope() const { return rope_; }
  /// Returns whether a hook or a capture of attention watches the blocks.
  bool is_observed() const;

 private:
  int64_t key_heads_;
  Rope rope_;
  Embedding embedding_;
  std::shared_ptr<BlockStack> stack_;
  std::vector<std::shared_ptr<LlamaBlock>> blocks_;
  LayerNorm norm_;
  Linear head_{nullptr};  // It is empty if the embedding is tied.
};

}  // namespace stoker::models
