#pragma once

#include <memory>

#include <stoker/models/next_item.h>
#include <stoker/nn/linear.h>

#include "models/next_item/lists.h"
#include "models/next_item/side_features.h"
#include "pretrained/transformer.h"

namespace stoker::models {

/// Maps lists to the vectors that score the next item. It has no position embeddings. Attention has a bias by distance
/// instead, so every position of a training list also trains the last, which is the one that evaluation reads.
class NextItemImpl::Network : public torch::nn::Module {
 public:
  explicit Network(const NextItemConfig& config);

  /// Returns a row for each token of `lists.layout()`.
  at::Tensor at_every_place(const ItemLists& lists, const TokenLayout& layout);
  /// Returns a row for each list. The row of an empty list means nothing.
  at::Tensor at_last_place(const ItemLists& lists);
  /// Returns the matrix that those rows are multiplied by. It has a row for each item, with any LoRA added.
  at::Tensor item_vectors();

 private:
  double dropout_;
  at::Tensor distance_bias_;
  Embedding items_;
  std::shared_ptr<SideFeatures> features_;
  LayerNorm ln_in_;
  std::shared_ptr<BlockStack> h_;
  LayerNorm ln_f_;
};

}  // namespace stoker::models
