#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include <stoker/train/training_run.h>

#include "runtime/stopwatch.h"
#include "train/resumption.h"
#include "train/run_plan.h"
#include "train/trainer_core.h"

namespace stoker {

/// The loop's state machine: windows within epochs, and what follows each.
class TrainingRun::Impl {
 public:
  /// Claims the Trainer and its folder, seeds, and runs `pre_train_callback`.
  explicit Impl(Trainer& trainer);
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl();

  void start(const TrainOptions& options, const EpochSize& epoch_size);
  /// Begins the epoch, and opens the loader where the run stands in it.
  BatchReader open_epoch(DataLoader& loader);
  /// `window_size` applies where the batch opens a window.
  std::optional<StepOutput> step(const Batch& batch, int64_t window_size);
  int64_t next_window_size() const;
  bool is_inside_window() const { return window_->is_open(); }
  void begin_epoch();
  void end_epoch();
  bool should_stop() const { return core_.control.should_training_stop || state_.interrupted || is_asked_to_stop(); }
  TrainOutput finish();

  const TrainingArguments& args() const { return args_; }
  const Model& model() const { return trainer_.model(); }
  RunProgress& progress() const { return *core_.progress; }

 private:
  // run_start.cpp
  void check_evaluation_is_possible() const;
  void seed();
  std::optional<std::filesystem::path> find_checkpoint_to_resume();
  void prepare_optimization(bool resumes);
  std::optional<Resumption> begin_or_restore_state(const EpochSize& epoch_size,
                                                   const std::optional<std::filesystem::path>& checkpoint);
  void begin_state(const EpochSize& epoch_size, const RunProgress* earlier);
  void begin_events();
  void begin_afresh();
  void go_on_from(Resumption& resumption);

  // run_steps.cpp
  void enter_training_mode() const;
  StepOutput finish_window();
  void update_weights();
  void drop_window();
  void report_skipped_step();
  bool is_asked_to_stop() const;
  void notice_interruption();
  void end_epoch_if_over();
  void report_epoch_end();
  void act_on_requests();
  Metrics evaluate();
  void follow_watched_metric();

  // run_finish.cpp
  TrainOutput finish_interrupted();
  Metrics settle_final_weights();

  Trainer& trainer_;
  TrainerCore& core_;
  const TrainingArguments& args_;
  TrainerState& state_;
  ScopeExit claim_;
  ScopeExit signals_;
  Stopwatch clock_;
  std::unique_ptr<Checkpointer> checkpointer_;  // Null without an output folder.

  TrainOptions options_;
  std::unique_ptr<RunPlan> plan_;
  std::unique_ptr<UpdateWindow> window_;  // Null until the run has started.
  bool was_in_evaluation_mode_ = false;
  bool warned_of_empty_step_ = false;
};

/// Whether no part of the model is in training mode.
bool is_wholly_in_evaluation_mode(const Model& model);

}  // namespace stoker
