#pragma once

#include <optional>

#include <stoker/models/llama.h>
#include <stoker/nn/linear.h>

#include "pretrained/transformer.h"

namespace stoker::models {

/// Applies attention and then a gated feed-forward layer, each with an RMSNorm before it and a residual connection.
class LlamaBlock final : public TransformerBlock {
 public:
  LlamaBlock(const LlamaConfig& config, int64_t layer);

  at::Tensor forward(const at::Tensor& hidden, const BlockInputs& inputs) override {
    return run(hidden, inputs, nullptr);
  }
  /// An empty `cache` is filled from a prompt, and any other takes one more token for each row. It may be null.
  at::Tensor run(const at::Tensor& hidden, const BlockInputs& inputs, fused::KeyValueCache* cache);
  bool is_observed() const { return heads_.is_observed(); }

 private:
  at::Tensor attend(const at::Tensor& hidden, const BlockInputs& inputs, fused::KeyValueCache* cache);

  int64_t key_heads_;
  std::optional<int64_t> window_;
  Activation activation_;
  Linear query_;
  Linear key_;
  Linear value_;
  AttentionHeads heads_;
  Linear output_;
  LayerNorm query_norm_{nullptr};
  LayerNorm key_norm_{nullptr};
  Linear gate_;
  Linear up_;
  Linear down_;
  LayerNorm input_norm_;
  LayerNorm inner_norm_;
};

}  // namespace stoker::models
