#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <stoker/core/tensor_dict.h>

namespace stoker {

/// Marks a class label that losses and metrics leave out, and pads gathered predictions.
inline constexpr int64_t kIgnoreIndex = -100;

/// How many items a mean is over: a number, a one-element tensor, or unset for the batch's rows.
/// A count on an accelerator is not read before the backward pass, so a mean over none must not divide 0 by 0 there:
/// divide by `count.clamp_min(1)`.
class ItemCount {
 public:
  ItemCount() = default;
  template <class Number>
    requires std::is_arithmetic_v<Number>
  ItemCount(Number count) : number_(static_cast<double>(count)) {}
  ItemCount(at::Tensor count) : tensor_(std::move(count)) {}

  /// Throws where the count is negative or not finite.
  double value_or(int64_t rows) const;
  /// Undefined unless the count was given as a tensor.
  const at::Tensor& tensor() const { return tensor_; }

 private:
  std::optional<double> number_;
  at::Tensor tensor_;
};

/// One named part of a loss, logged as `loss_<name>`.
struct LossTerm {
  std::string name{};
  /// The mean over `num_items` items, before `weight`.
  at::Tensor loss{};
  double weight = 1.0;
  ItemCount num_items{};
};

struct ModelOutput {
  /// The mean loss over `num_items` items. Where undefined, the weighted sum of `loss_terms` is used.
  at::Tensor loss{};
  ItemCount num_items{};
  /// What metrics score and `predict` returns.
  at::Tensor predictions{};
  /// What `predictions` are scored against, where that is not the batch's labels as they are.
  at::Tensor labels{};
  /// Gathered beside the predictions, except for those in `ignore_keys`.
  TensorDict extras{};
  /// Where `loss` is given too, these are only logged.
  std::vector<LossTerm> loss_terms{};
  /// For a model that ranks and returns only its best items: the id that each of `predictions` scores, best first.
  at::Tensor prediction_ids{};

  bool has_loss() const { return loss.defined() || !loss_terms.empty(); }
};

/// For messages: the tensors that `output` holds, with their shapes.
std::string describe(const ModelOutput& output);

}  // namespace stoker
