#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/messages/rethrow.h"
#include "train/checkpointing/rescue_point.h"
#include "train/dataloaders.h"
#include "train/run_setup.h"
#include "train/step/executor.h"
#include "train/step/freeze_schedule.h"
#include "train/step/step.h"
#include "train/step/step_profiler.h"

namespace stoker {

/// One training run: its epochs and optimizer steps, and the logging, evaluating and saving between them.
/// `Trainer::train` lets it read the batches. Under `Trainer::begin`, the application pushes them.
class Loop {
 public:
  /// Claims the Trainer and its `output_dir`, seeds, and calls `pre_train_callback`.
  Loop(Trainer& trainer, TrainerParts& parts);
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  /// Undoes an unfinished step, and calls `on_cleanup`.
  ~Loop();

  /// Makes the whole run.
  TrainOutput train(const TrainOptions& options);

  // `train` is made of these, and `TrainingRun` offers them to the application.

  void begin_run(const TrainOptions& options, const EpochSize& epoch_size);
  void begin_epoch();
  /// Adds `batches` to the step under way, or begins one of `step_size` batches. It updates the weights, and returns
  /// the result, once the step is full. With no batches it does so at once.
  std::optional<StepOutput> run_step(std::span<const Batch> batches, int64_t step_size);
  /// Does the same for batches that the application pushes, after acting on what it has logged since the last step.
  std::optional<StepOutput> push(std::span<const Batch> batches, int64_t step_size);
  /// Returns the batches that the next step should have, which are fewer than usual at the end of an epoch.
  int64_t next_step_size() const;
  void end_epoch_if_over();
  void end_epoch();
  bool should_stop() const;
  TrainOutput finish();
  /// Calls `work`, and makes its exception the `stop_message`, since `on_cleanup` cannot see that.
  auto noting_failure(const auto& work) try {
    state_.stop_message.clear();
    return work();
  } catch (...) {
    state_.stop_message = current_error_message();
    throw;
  }

  /// Returns the step that is accumulating gradients, or null.
  Step* step() const { return step_.get(); }
  const FreezeSchedule& freezing() const { return *freezing_; }
  /// It is true from `on_step_begin` until the step is counted, when no consistent checkpoint could be saved.
  bool is_mid_step() const { return is_mid_step_; }

 private:
  bool train_epoch();
  std::vector<Batch> read_batches(const BatchReader& next, int64_t count);
  void prepare_steps();
  void admit_unfrozen_parameters();
  void enter_training_mode() const;
  std::string locate_bad_data(const StepOutput& result) const;
  at::Tensor replay_step();
  void count_step(const std::shared_ptr<StepRecord>& record, std::string bad_data);
  void flush_step();
  void abandon_step();
  void report_epoch_end();

  Requests own_requests() const;
  void agree_on_requests();
  StopReason stop_reason(const Requests& requests) const;
  void notice_interruption();
  void maybe_log_evaluate_save();
  void log();
  std::optional<Metrics> evaluate();
  void follow_logged_metric();
  void follow_watched_metric(const EvaluationResult& result);
  std::string stop_message() const;

  void finish_last_step();
  TrainOutput finish_interrupted();
  void rescue_last_step();

  // These belong to the Trainer. `state_` and `control_` are short for the members of `progress_`.
  Trainer& trainer_;
  const Context& context_;
  const TrainingArguments& args_;
  Progress& progress_;
  TrainerState& state_;
  TrainerControl& control_;
  CallbackList& callbacks_;
  OptimizerSet& optimizers_;
  BatchSplitter& splitter_;
  TrainMetrics& metrics_;
  StepTimes& times_;
  EvaluationRunner& evaluation_;
  BestModel& best_model_;
  Checkpointer& checkpointer_;
  Results& results_;
  const UnusedArguments& unused_arguments_;
  const StopRequest& stop_request_;

  ScopeExit claim_;
  RunSetup setup_;
  ParallelStrategy& parallel_;
  RescuePoint rescue_;  // The loop keeps it told from where a checkpoint could be saved after an exception.
  StepProfiler profiler_;
  Stopwatch clock_;
  std::unique_ptr<FreezeSchedule> freezing_;  // It is set once `pre_train_callback` has shaped the model.
  std::unique_ptr<RankLoader> data_;          // It is null where the application pushes the batches.
  std::vector<std::string> ignore_keys_for_eval_;
  bool was_in_evaluation_mode_ = false;

  // These are null until the run has begun.
  const Intervals* intervals_ = nullptr;
  std::unique_ptr<Rollback> rollback_;
  std::unique_ptr<StepExecutor> executor_;

  std::unique_ptr<Step> step_;  // It is null between steps.
  bool is_mid_step_ = false;
  int64_t pushed_step_ = 0;  // This was `global_step` at the latest `push`.
  Requests agreed_;          // This is the result of the latest `agree_on_requests`.
};

/// The Trainer ends the loop if it is destroyed first.
struct TrainingRun::Impl {
  const TrainerParts& parts;
  std::unique_ptr<Loop> loop;
};

}  // namespace stoker
