#pragma once

#include <optional>

#include "pretrained/transformer.h"

namespace stoker::models {

/// Decides which of a batch's tokens a causal model computes, and what each of them sees. It leaves out the padding,
/// and keeps the sequences of a packed row apart.
class Sequences {
 public:
  /// With `shares_prefixes`, sequences that start alike compute that start once, as chats with one system prompt do. It
  /// is for the CPU, where summing the gradients of those tokens is deterministic.
  Sequences(const TokenInputs& inputs, bool may_be_packed, bool shares_prefixes);

  /// Converts a field of [rows, length] to the computed tokens.
  at::Tensor from_batch(const at::Tensor& field) const;
  /// Converts their states to [rows, length, features], with zeros at padding.
  at::Tensor to_batch(const at::Tensor& tokens) const;
  /// Returns the layouts for the blocks. A sequence that was not a row of the batch is padded on the left.
  const BlockInputs& block_inputs() const { return blocks_; }

 private:
  BlockInputs blocks_;
  // These index the flattened batch for each token, and the tokens for each place in the batch, where one more than
  // the last stands for padding. If they are undefined, the layout is the batch's own.
  at::Tensor places_;
  at::Tensor tokens_;
};

}  // namespace stoker::models
