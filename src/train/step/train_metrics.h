#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <stoker/train/trainer.h>

#include "eval/loss_meter.h"
#include "io/charts/curve.h"
#include "runtime/stopwatch.h"
#include "train/step/optimizer_set.h"
#include "train/step/step_record.h"

namespace stoker {

/// A run's training losses and counts: since the last log, in this epoch, and in all.
///
/// The host runs ahead of an accelerator, so a step waits in a queue until the device has its results. Only then is it
/// counted, and reported if it was skipped.
class TrainMetrics {
 public:
  /// It counts the tokens and the skipped steps in `state`, and tells `optimizers` of each step's outcome.
  TrainMetrics(const TrainingArguments& args, TrainerState& state, OptimizerSet& optimizers, const Logger& logger)
      : args_(&args), state_(&state), optimizers_(&optimizers), logger_(&logger) {}

  /// Forgets the previous run. `epoch_losses` will have at most `max_epoch_losses` steps.
  void begin_run(int64_t max_epoch_losses);
  /// Queues the step that `global_step` has just counted, and then counts those that the device has finished.
  /// `bad_data` says where its batches held a NaN or an infinity, if that is known.
  void add(std::shared_ptr<StepRecord> record, std::string bad_data);
  /// Whether the steps counted so far have reached `max_non_finite_steps`.
  bool has_failed() const { return failure_.has_value(); }
  /// Waits for the device, and counts every queued step. Throws a `NonFiniteError` where the run has failed.
  void sync_and_flush();
  void drop_queued_steps();

  bool has_steps_to_log() const { return steps_since_log_ > 0; }
  /// Returns the log entry for the steps since the last one.
  Metrics take_log_entry();
  EpochLosses epoch_losses() const;
  void end_epoch();
  TrainOutput output() const;
  /// Returns the loss of every step so far, however seldom the run logs.
  const Curve& loss_curve() const { return loss_curve_; }

  void save_state(SavedState& state) const;
  void load_state(const SavedState& state);

 private:
  struct QueuedStep {
    int64_t number;
    std::shared_ptr<StepRecord> record;
    std::string bad_data;
  };

  void count_oldest();
  void count_loss(double loss, const LossMeter& losses);
  void report_skipped(const QueuedStep& skipped, const detail::StepFigures& step);

  const TrainingArguments* args_;
  TrainerState* state_;
  OptimizerSet* optimizers_;
  const Logger* logger_;

  std::deque<QueuedStep> queue_;
  std::optional<std::string> failure_;
  bool warned_of_empty_step_ = false;

  Stopwatch clock_;
  LossMeter since_log_;
  LossMeter in_epoch_;
  LossMeter in_run_;
  Curve loss_curve_;
  std::deque<double> epoch_step_losses_;
  int64_t max_epoch_losses_ = 0;
  int64_t steps_since_log_ = 0;
  int64_t steps_ = 0;
  int64_t samples_ = 0;
  int64_t non_finite_in_a_row_ = 0;
};

}  // namespace stoker
