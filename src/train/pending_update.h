#pragma once

#include <cstddef>
#include <optional>

#include <stoker/optim/optimizer.h>

namespace stoker {

/// One optimizer's gradients within a window: a weighted sum, and the weight to divide it by.
class PendingUpdate {
 public:
  explicit PendingUpdate(Optimizer& optimizer) : optimizer_(&optimizer) {}

  Optimizer& optimizer() const { return *optimizer_; }

  void next_micro_batch() { counted_ = false; }
  /// Counts once a micro-batch, so that several backward passes within one add up.
  void add_weight(double weight);
  /// Makes the gradients the mean.
  void average();
  /// Measured again only if the gradients have changed.
  std::optional<double> gradient_norm();
  /// Frees the gradients.
  void clear();

 private:
  size_t fingerprint() const;

  Optimizer* optimizer_;
  double weight_ = 0;
  bool counted_ = false;
  std::optional<double> norm_;
  size_t norm_fingerprint_ = 0;
};

}  // namespace stoker
