#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include <stoker/core/metrics.h>
#include <stoker/core/step_output.h>

namespace stoker {

/// Records the progress of the current or latest run.
struct TrainerState {
  /// Counts the optimizer steps of this run, including skipped ones.
  int64_t global_step = 0;
  /// Counts the passes over the data. It has a fraction only if the data's length is known.
  double epoch = 0.0;
  /// This is 0 if the run's length is not known.
  int64_t max_steps = 0;
  int64_t num_train_epochs = 0;
  int64_t train_batch_size = 0;
  /// These three are the arguments of the same names, with ratios converted to steps.
  int64_t logging_steps = 0;
  int64_t eval_steps = 0;
  int64_t save_steps = 0;
  std::deque<Metrics> log_history{};
  std::optional<double> best_metric{};
  std::optional<int64_t> best_global_step{};
  /// Names the checkpoint in `output_dir` that has the best weights, if there is one.
  std::optional<std::string> best_model_checkpoint{};
  /// Names the metric that `best_metric` is a value of, once this process has evaluated.
  std::string best_metric_name{};
  /// `run_index` numbers the Trainer's runs from 0, and `past_steps` counts the steps of its earlier runs.
  int64_t run_index = 0;
  int64_t past_steps = 0;
  bool incremental_logging = false;
  /// This is true if the run resumed from a checkpoint.
  bool resumed = false;
  /// This is true if the run was stopped by `request_stop`, a signal or `max_train_seconds`.
  bool interrupted = false;
  /// Counts this run's optimizer steps that were skipped for non-finite values or AMP overflows. On an accelerator it
  /// may lag until the next log.
  int64_t skipped_updates = 0;
  StepOutput last_step{};
  /// This is true from `on_train_begin` to `on_train_end`.
  bool in_training = false;
  /// This is true only on rank 0. A callback should write shared files only if it is true.
  bool is_world_process_zero = true;
  /// Counts the ranks that train together. It is 1 if `ddp_enabled` is off.
  int64_t world_size = 1;
  /// Counts the tokens of "input_ids" that this run has trained on, on all ranks and without padding. It may lag as
  /// `skipped_updates` does.
  int64_t num_input_tokens_seen = 0;
  /// Says why the run ended or failed, once it has.
  std::string stop_message{};

  /// Returns the step number in a checkpoint's name.
  int64_t total_steps() const { return past_steps + global_step; }
  /// Returns the `step` that log entries carry.
  int64_t logged_step() const { return incremental_logging ? total_steps() : global_step; }
  /// Returns the text of trainer_state.json, which has only the fields of Hugging Face's `TrainerState`.
  std::string to_json_text() const;
  static TrainerState from_json_text(std::string_view text);
};

}  // namespace stoker
