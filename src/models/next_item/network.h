#pragma once

#include <memory>

#include <stoker/models/next_item.h>
#include <stoker/nn/linear.h>

#include "models/next_item/lists.h"
#include "models/next_item/side_features.h"
#include "models/transformer.h"

namespace stoker::models {

/// From lists to the vectors that score the next item. It has no position embeddings: attention goes by
/// distance instead, so every place of a training list teaches the last, which is the one that evaluation reads.
class NextItemImpl::Network : public torch::nn::Module {
 public:
  explicit Network(const NextItemConfig& config);

  /// A row for each token of `layout_of(lists)`.
  at::Tensor at_every_place(const ItemLists& lists, const TokenLayout& layout);
  /// A row for each list. That of an empty one means nothing.
  at::Tensor at_last_place(const ItemLists& lists);
  /// What those are multiplied by: a row for each item, with any LoRA added.
  at::Tensor item_vectors();

  static TokenLayout layout_of(const ItemLists& lists);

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
