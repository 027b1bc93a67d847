#pragma once

#include <memory>

#include <stoker/models/bert.h>
#include <stoker/nn/linear.h>

#include "models/token_range.h"
#include "pretrained/transformer.h"

namespace stoker::models {

/// Implements BERT without a task head.
class BertModel : public torch::nn::Module {
 public:
  explicit BertModel(const BertConfig& config);

  /// Returns the pooled first token of each row.
  at::Tensor forward(const TokenRange& range, const Batch& batch);

 private:
  class Embeddings;

  int64_t max_length_;
  std::shared_ptr<Embeddings> embeddings_;
  std::shared_ptr<BlockStack> layers_;
  Linear pooler_;
};

}  // namespace stoker::models
