#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include <stoker/core/metrics.h>
#include <stoker/core/step_output.h>

namespace stoker {

/// Where the current or latest run stands.
struct TrainerState {
  /// Windows finished in this run, skipped or not.
  int64_t global_step = 0;
  /// Passes over the data. It has a fraction only where the data's length is known.
  double epoch = 0.0;
  /// 0 where the run's length is not known.
  int64_t max_steps = 0;
  int64_t num_train_epochs = 0;
  int64_t train_batch_size = 0;
  /// The arguments of the same names, with ratios turned into steps.
  int64_t logging_steps = 0;
  int64_t eval_steps = 0;
  int64_t save_steps = 0;
  std::deque<Metrics> log_history{};
  std::optional<double> best_metric{};
  std::optional<int64_t> best_global_step{};
  /// The name of the checkpoint in `output_dir` that has the best weights, if one has.
  std::optional<std::string> best_model_checkpoint{};
  /// What `best_metric` is a reading of, once this process has evaluated.
  std::string best_metric_name{};
  /// Which of its Trainer's runs this is, from 0, and the steps of those before it.
  int64_t run_index = 0;
  int64_t past_steps = 0;
  bool incremental_logging = false;
  /// Whether this run began from a checkpoint.
  bool resumed = false;
  /// Whether it was cut short by `request_stop`, a signal or `max_train_seconds`.
  bool interrupted = false;
  /// Updates skipped for non-finite values or overflows in this run. On an accelerator it may lag until the next log.
  int64_t skipped_updates = 0;
  StepOutput last_step{};
  /// True from `on_train_begin` to `on_train_end`.
  bool in_training = false;
  /// False on every rank but 0. A callback that writes shared files does so only where this is true.
  bool is_world_process_zero = true;
  /// The ranks that train together: 1 where `ddp_enabled` is off.
  int64_t world_size = 1;

  /// The number that a checkpoint carries.
  int64_t total_steps() const { return past_steps + global_step; }
  /// The `step` that log entries carry.
  int64_t logged_step() const { return incremental_logging ? total_steps() : global_step; }
  /// The text of trainer_state.json: only the fields that Hugging Face's `TrainerState` has.
  std::string to_json_text() const;
  static TrainerState from_json_text(std::string_view text);
};

}  // namespace stoker
