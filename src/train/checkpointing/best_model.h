#pragma once

#include <filesystem>
#include <optional>

#include <stoker/train/trainer_config.h>

#include "checkpoint/watched_metric.h"
#include "runtime/distributed/ranks.h"
#include "train/progress.h"

namespace stoker {

/// Tracks the best value of `metric_for_best_model`, with its step and weights. The weights are in a checkpoint where
/// checkpoints are written, and otherwise in memory.
class BestModel {
 public:
  /// It keeps the `best_*` fields of `state`.
  BestModel(const TrainerConfig& config, TrainerState& state, const Ranks& ranks, const Logger& logger);

  /// Returns the value in `metrics` that `metric_for_best_model` means, if there is one.
  std::optional<MetricReading> read(const Metrics& metrics) { return watched_.read(metrics); }
  bool is_wanted() const { return args_->load_best_model_at_end || args_->metric_for_best_model; }
  void begin_run();

  /// Returns whether the metric comes from `Trainer::log`, since the run makes no evaluations.
  bool watches_logs() const { return watches_logs_; }
  /// Returns the metric's value in a log entry, if it counts.
  std::optional<MetricReading> read_logged(const Metrics& logs);
  /// Keeps that value until the loop can act on it.
  void note_logged(const Metrics& logs);
  /// Returns rank 0's kept values on every rank, and forgets them.
  std::vector<Metrics> take_logged();

  /// Makes `evaluation` the best, and returns true, if `reading` beats the best so far.
  bool consider(const MetricReading& reading, const EvaluationResult& evaluation);
  /// Call it where the present step has a checkpoint, or is about to get one.
  void note_checkpoint() const;
  /// Call it where the best step gets no checkpoint.
  void keep_weights_in_memory();
  /// Brings the best checkpoint, which lies beside `resumed`, into `output_dir`, or forgets the best where it is lost.
  void recover(const std::filesystem::path& resumed);
  /// Under `load_best_model_at_end`, loads the best weights on rank 0. If that changed them, it returns their metrics
  /// on every rank.
  std::optional<Metrics> load();

  void save_state(SavedState& saved) const;
  void load_state(const SavedState& saved);

 private:
  void recover_on_main(const std::filesystem::path& resumed);
  bool load_on_main();
  void forget();

  const TrainingArguments* args_;
  Model* model_;
  TrainerState* state_;
  const Ranks* ranks_;
  const Logger* logger_;
  WatchedMetric watched_;
  bool watches_logs_;
  std::vector<double> logged_;
  /// A checkpoint may come after what the host logged at its step. A resumed loop logs that again, and it must not
  /// count twice.
  struct LoggedAtStep {
    int64_t step = -1;
    std::vector<double> values{};
    /// This process has logged that many of them.
    size_t position = 0;
    bool is_replay = false;
  };
  LoggedAtStep latest_step_;
  EvaluationResult best_;
  TensorDict weights_;
};

}  // namespace stoker
