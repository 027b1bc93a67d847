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

/// Says how many items a mean loss is over, such as its tokens. It is a number, a one-element tensor, or unset for the
/// batch size. A count on an accelerator is not read before the backward pass, so the model must avoid dividing 0 by 0
/// there: divide by `count.clamp_min(1)`.
class ItemCount {
 public:
  ItemCount() = default;
  template <class Number>
    requires std::is_arithmetic_v<Number>
  ItemCount(Number count) : number_(static_cast<double>(count)) {}
  ItemCount(at::Tensor count) : tensor_(std::move(count)) {}

  /// Throws if the count is negative or not finite.
  double value_or(int64_t rows) const;
  /// Returns an undefined tensor unless the count was given as one.
  const at::Tensor& tensor() const { return tensor_; }

 private:
  std::optional<double> number_;
  at::Tensor tensor_;
};

/// Holds one named term of a loss, which is logged as `loss_<name>`.
struct LossTerm {
  std::string name{};
  /// This is the mean over `num_items` items, before `weight` is applied.
  at::Tensor loss{};
  double weight = 1.0;
  ItemCount num_items{};
};

struct ModelOutput {
  /// This is the mean loss over `num_items` items. If it is undefined, the weighted sum of `loss_terms` is used.
  at::Tensor loss{};
  ItemCount num_items{};
  /// Metrics score this tensor, and `predict` returns it.
  at::Tensor predictions{};
  /// Set this if `predictions` must be scored against something other than the batch's labels as they are.
  at::Tensor labels{};
  /// These are gathered along with the predictions, except for those in `ignore_keys`.
  TensorDict extras{};
  /// If `loss` is given too, these are only logged.
  std::vector<LossTerm> loss_terms{};
  /// A ranking model that returns only its top items puts here the id that each of `predictions` scores, best first.
  at::Tensor prediction_ids{};
  /// Holds numbers that are no losses, such as a KL divergence. Each is a mean over `num_items` items, as `loss` is,
  /// and is logged under its own name.
  TensorDict scalars{};

  bool has_loss() const { return loss.defined() || !loss_terms.empty(); }
};

/// Lists the tensors in `output` with their shapes, for use in messages.
std::string describe(const ModelOutput& output);

}  // namespace stoker
