#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include <stoker/train/trainer.h>

#include "eval/loss_meter.h"
#include "runtime/stopwatch.h"

namespace stoker {

/// A run's losses and counts: since the last log, in this epoch, and in all.
class RunTally {
 public:
  explicit RunTally(int64_t max_epoch_losses) : max_epoch_losses_(max_epoch_losses) {}

  /// A non-finite step adds no loss.
  void add_step(const detail::StepFigures& step, const LossMeter& losses, int64_t samples);
  int64_t non_finite_in_a_row() const { return non_finite_in_a_row_; }

  bool has_steps_to_log() const { return steps_since_log_ > 0; }
  /// The entry for the steps since the last one.
  Metrics take_log_entry(const TrainerState& state, const std::vector<NamedOptimizer>& optimizers);
  EpochLosses epoch_losses() const;
  void forget_epoch();
  TrainOutput output(const TrainerState& state) const;

  void save_state(SavedState& state) const;
  void load_state(const SavedState& state);

 private:
  int64_t max_epoch_losses_;
  Stopwatch clock_;
  LossMeter since_log_;
  LossMeter in_epoch_;
  LossMeter in_run_;
  std::deque<double> epoch_step_losses_;
  int64_t steps_since_log_ = 0;
  int64_t steps_ = 0;
  int64_t samples_ = 0;
  int64_t non_finite_in_a_row_ = 0;
};

}  // namespace stoker
