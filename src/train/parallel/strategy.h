#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <stoker/train/trainer.h>

#include "train/step/step_totals.h"

namespace stoker {

/// What a rank wants to happen after a step. A request of any rank holds for all.
struct Requests {
  TrainerControl control{};
  /// `request_stop`, a signal or `max_train_seconds` asks for it.
  bool interrupt = false;
  /// A save in the background has ended, so `on_save` is due.
  bool save_has_ended = false;
  /// The run has reached `max_non_finite_steps`.
  bool has_failed = false;
};

/// Decides how the ranks cooperate in one run. One process is a strategy too, so the loop has no branch on the number
/// of ranks. Every rank makes the same calls, apart from those about micro-batches.
class ParallelStrategy {
 public:
  virtual ~ParallelStrategy() = default;

  /// Gives every rank the weights and buffers of rank 0.
  virtual void broadcast_weights() {}
  /// Call it once the optimizers exist, before a checkpoint is loaded into them.
  virtual void place_optimizer_state(const std::vector<NamedOptimizer>& /*optimizers*/) {}
  /// Call it before the first step, and whenever the optimizers are made again.
  virtual void set_optimizers(const std::vector<NamedOptimizer>& optimizers) = 0;

  /// Returns the most batches that any rank has read for the next step. Each tried to read `wanted`, and this one got
  /// `own`. Where the epoch's length is exact, some rank is certain to have `wanted`.
  virtual int64_t most_batches(int64_t own, int64_t wanted, bool is_length_exact) = 0;

  // These four let the all-reduce overlap the backward pass of a step's last micro-batch.

  /// `to_item_sums` returns the factor for this rank's gradients.
  virtual void begin_overlap(const std::function<DeviceScalar()>& /*to_item_sums*/) {}
  virtual void note_backward() {}
  /// Call it once `training_step` has returned or wants an update, since it may have changed gradients that have left.
  virtual void check_for_gradient_edits(bool /*called_backward*/) {}
  virtual void end_overlap() {}

  /// Turns `totals` into those of all ranks, and gradients into their means: those of `optimizer`, which a
  /// `training_step` is about to update, or else all. Where another rank is about to update an optimizer, that one
  /// comes first. Returns the optimizer that was reduced; if it is another, the caller updates it too, and asks again.
  virtual std::optional<size_t> reduce_gradients(std::optional<size_t> optimizer, const GradientScale& scale,
                                                 StepTotals& totals) = 0;
  /// After the update, makes equal what the ranks' forward passes have changed.
  virtual void end_step() {}

  /// Returns the requests of all ranks together.
  virtual Requests agree(const Requests& own) = 0;
  /// Returns the requests that every rank is known to act on, without communicating.
  virtual Requests requests_in_force(const Requests& own, const Requests& last_agreed) const = 0;
};

}  // namespace stoker
