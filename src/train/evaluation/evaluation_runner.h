#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <stoker/train/trainer.h>

#include "nn/state/statistics_guard.h"
#include "train/callback_list.h"
#include "train/context.h"
#include "train/stop_request.h"

namespace stoker {

/// Does the work of the Trainer's `evaluate`, `predict` and `evaluation_loop`.
class EvaluationRunner {
 public:
  EvaluationRunner(Trainer& trainer, const Context& context, CallbackList& callbacks, const StopRequest& stop_request,
                   StepTimes& times)
      : trainer_(&trainer),
        context_(&context),
        callbacks_(&callbacks),

        stop_request_(&stop_request),
        times_(&times),
        statistics_(context.model(), context.logger()) {}

  Metrics evaluate(const DataSource& dataset, const EvaluateOptions& options);
  PredictionOutput predict(const DataSource& dataset, const EvaluateOptions& options);
  PredictionOutput evaluation_loop(DataLoader& loader, const EvaluationPass& pass);

  /// Makes a run's own evaluation, and returns rank 0's metrics. A request to stop ends it between two batches, so that
  /// the run can be saved in time. It then calls `on_stop` and returns nothing, and the resumed run evaluates again.
  std::optional<Metrics> evaluate_unless_stopped(const std::vector<std::string>& ignore_keys,
                                                 std::function<void()> on_stop);
  /// Whether that evaluation got as far as logging. It could then not be repeated with the same effect.
  bool has_logged() const { return has_logged_; }
  /// Reads the batches for `eval_steps_on_train_set` from the run's loader, and holds them for the length of a scope.
  [[nodiscard]] ScopeExit hold_train_sample(const std::shared_ptr<DataLoader>& loader);

 private:
  /// Calls `Trainer::evaluation_loop` on this rank's share, and adds the speed and memory metrics.
  PredictionOutput run_pass(const std::shared_ptr<DataLoader>& loader, const EvaluationPass& pass);
  void report_confusions(const std::string& split) const;
  ModelOutput run_batch(const Batch& batch, const EvaluationPass& pass, at::Device device, bool is_first);
  void require_same_on_all_ranks(const DataSource& dataset) const;

  Trainer* trainer_;
  const Context* context_;
  CallbackList* callbacks_;
  const StopRequest* stop_request_;
  StepTimes* times_;

  StatisticsGuard statistics_;
  std::shared_ptr<DataLoader> train_sample_;
  std::function<void()> on_stop_;  // It is set only during a run's own evaluation.
  bool has_logged_ = false;
  bool was_stopped_ = false;
};

}  // namespace stoker
