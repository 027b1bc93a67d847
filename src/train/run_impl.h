#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <stoker/train/training_run.h>

#include "train/run_plan.h"
#include "train/run_tally.h"
#include "train/trainer_impl.h"

namespace stoker {

/// The loop's state machine: windows within epochs, and what follows each.
class TrainingRun::Impl {
 public:
  /// Claims the Trainer, seeds, and runs `pre_train_callback`.
  explicit Impl(Trainer& trainer);
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl();

  void start(const RunOptions& options);
  /// `window_size` applies where the batch opens a window.
  std::optional<StepOutput> step(const Batch& batch, int64_t window_size);
  int64_t next_window_size() const;
  bool is_inside_window() const { return window_ && window_->is_open(); }
  void begin_epoch();
  void end_epoch();
  int64_t epochs_done() const { return epochs_done_; }
  bool should_stop() const { return shared_.control.should_training_stop; }
  const Model& model() const { return trainer_.model(); }
  TrainOutput finish();

 private:
  /// An evaluation, with the step that it was made at.
  struct Evaluation {
    int64_t step = -1;
    Metrics metrics{};
  };

  void check_evaluation_is_possible() const;
  void begin_state();
  StepOutput finish_window();
  void update_weights();
  void report_skipped_step();
  void close_epoch();
  void act_on_requests();
  Metrics evaluate();
  void follow_watched_metric();
  Metrics settle_final_weights();

  Trainer& trainer_;
  Trainer::Impl& shared_;
  const TrainingArguments& args_;
  TrainerState& state_;
  ScopeExit claim_;
  ScopeExit threads_;
  bool was_in_training_mode_;

  TrainOptions options_;
  std::unique_ptr<RunPlan> plan_;
  std::unique_ptr<UpdateWindow> window_;
  RunTally tally_;
  bool in_epoch_ = false;
  int64_t epochs_done_ = 0;
  int64_t batches_in_epoch_ = 0;
  int64_t last_saved_step_ = -1;
  bool warned_of_empty_step_ = false;
  Evaluation latest_;
  Evaluation best_;
  TensorDict best_weights_;
};

}  // namespace stoker
