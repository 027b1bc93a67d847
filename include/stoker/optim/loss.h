#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include <stoker/core/model_output.h>
#include <stoker/core/registry.h>

namespace stoker {

/// Holds a mean loss and the number of items that it averages. A bare tensor counts as a mean over the batch's rows.
struct LossValue {
  LossValue(at::Tensor loss, ItemCount num_items = {}) : loss(std::move(loss)), num_items(std::move(num_items)) {}

  at::Tensor loss;
  ItemCount num_items;
};

/// A loss is a function of `(predictions, labels)`, or the name or `Spec` of one in `loss_registry`.
class Loss {
 public:
  template <std::invocable<const at::Tensor&, const at::Tensor&> Function>
    requires(!std::same_as<Function, Loss>)
  Loss(Function function) : function_(std::move(function)) {}
  Loss(const Spec& spec);
  Loss(const char* name_or_json) : Loss(Spec(name_or_json)) {}
  Loss(const std::string& name_or_json) : Loss(Spec(name_or_json)) {}
  Loss(std::string name, JsonObject options) : Loss(Spec(std::move(name), std::move(options))) {}

  LossValue operator()(const at::Tensor& predictions, const at::Tensor& labels) const {
    return function_(predictions, labels);
  }

 private:
  std::function<LossValue(const at::Tensor&, const at::Tensor&)> function_;
};

/// Holds cross_entropy, nll, focal, dice, binary_cross_entropy, binary_cross_entropy_with_logits,
/// binary_focal_with_logits, mse, l1 and huber, and whatever you add.
Registry<Loss>& loss_registry();

struct CrossEntropyOptions {
  int64_t ignore_index = kIgnoreIndex;
  double label_smoothing = 0.0;
  /// It holds one weight for each class.
  at::Tensor weight{};
  /// This dimension of the logits holds the classes. Use 1 for images.
  int64_t class_dim = -1;
};

/// `labels` are either class indices, shaped like the logits without their class dimension, or probabilities, shaped
/// like the logits. The item count excludes ignored labels. If the count is 0, the loss is 0.
LossValue cross_entropy(const at::Tensor& logits, const at::Tensor& labels, const CrossEntropyOptions& options = {});

/// Returns the InfoNCE loss with in-batch negatives: each row of `anchors` must pick the same row of `candidates` from
/// all of them, by cosine similarity over `temperature`. Further rows of `candidates` are hard negatives.
LossValue contrastive_loss(const at::Tensor& anchors, const at::Tensor& candidates, double temperature = 0.05);

}  // namespace stoker
