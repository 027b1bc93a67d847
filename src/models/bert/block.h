#pragma once

#include <stoker/models/bert.h>
#include <stoker/nn/linear.h>

#include "pretrained/transformer.h"

namespace stoker::models {

/// Applies attention and then a feed-forward layer. Each ends with dropout, the residual connection and a layer norm.
class BertBlock final : public TransformerBlock {
 public:
  explicit BertBlock(const BertConfig& config);

  at::Tensor forward(const at::Tensor& hidden, const BlockInputs& inputs) override;

 private:
  struct Names;

  BertBlock(const BertConfig& config, const Names& names);
  at::Tensor attend(const at::Tensor& hidden, const BlockInputs& inputs);
  bool can_join_projections() const;

  Activation activation_;
  double dropout_;
  double attention_output_dropout_;
  Linear query_;
  Linear key_;
  Linear value_;
  AttentionHeads heads_;
  Linear attention_output_;
  LayerNorm attention_norm_;
  Linear intermediate_;
  Linear output_;
  LayerNorm output_norm_;
};

}  // namespace stoker::models
