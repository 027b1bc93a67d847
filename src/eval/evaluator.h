#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/eval/metric.h>
#include <stoker/eval/prediction.h>

#include "eval/loss_meter.h"
#include "eval/prediction_store.h"
#include "runtime/ranks.h"

namespace stoker {

/// Turns the outputs of one pass into its losses, metrics and gathered predictions.
class Evaluator {
 public:
  struct Setup {
    std::vector<std::shared_ptr<Metric>> metrics;
    ComputeMetrics compute_metrics;
    std::vector<std::string> label_names;
    std::vector<std::string> ignore_keys;
    /// Gathers the outputs, and scores only what has labels.
    bool is_prediction;
    Ranks ranks;
  };

  explicit Evaluator(Setup setup);

  /// Leaves in `output` what the metrics saw: with the batch's labels, and without the ignored keys.
  void add(ModelOutput& output, const Batch& batch);
  /// Once this rank has no more batches: takes in those of the other ranks.
  void join_other_ranks();
  /// Of all ranks, once they are joined.
  int64_t num_batches() const { return num_batches_; }
  PredictionOutput finish(std::string_view prefix) const;

 private:
  /// Sends `own`, which may be empty, and scores every rank's batch in turn. Returns whether any rank had one.
  bool score_turn(const SavedState& own);
  void add_up_ranks();
  void score(const ModelOutput& output, const Batch& batch);
  void gather(const ModelOutput& output, const Batch& batch);

  Setup setup_;
  /// Whether every rank sees every batch, since adding up sums at the end would not do.
  bool shares_batches_ = false;
  LossMeter losses_;
  PredictionStore outputs_;
  PredictionStore extras_;
  PredictionStore other_labels_;
  int64_t num_batches_ = 0;
  int64_t num_samples_ = 0;
  bool scored_any_ = false;
};

/// `<prefix>_runtime`, `_samples_per_second` and `_steps_per_second`.
Metrics speed_metrics(std::string_view prefix, double seconds, int64_t samples, int64_t steps);

/// `metrics` with `<prefix>_` before each name that lacks it.
Metrics with_prefix(std::string_view prefix, const Metrics& metrics);

}  // namespace stoker
