#pragma once

#include <memory>
#include <optional>

#include <stoker/models/bert.h>
#include <stoker/nn/linear.h>

#include "models/bert/config.h"
#include "models/token_range.h"
#include "pretrained/transformer.h"

namespace stoker::models {

inline TokenRange bert_token_range(const EncoderModel& model) {
  return {variant_of(model.config()).title, model, model.config().vocab_size};
}

/// Holds the layers of an encoder without its head, which it registers with `owner`.
class BertNetwork {
 public:
  BertNetwork(torch::nn::Module& owner, const BertConfig& config, bool has_pooler);

  /// Returns the last layer's output for the tokens of `layout`.
  at::Tensor forward(const TokenRange& range, const TokenInputs& inputs, const TokenLayout& layout);
  /// Reads a batch, and gives it this model's positions if it has none.
  TokenInputs read_inputs(const Batch& batch) const;

  /// It is empty unless it was asked for.
  Linear pooler{nullptr};

 private:
  const char* title_;
  int64_t max_length_;
  double dropout_;
  std::optional<int64_t> position_padding_;  // RoBERTa gives padding this position, and counts on from it.
  Embedding words_;
  Embedding positions_;
  Embedding types_{nullptr};
  LayerNorm norm_{nullptr};
  std::shared_ptr<BlockStack> layers_;
};

}  // namespace stoker::models
