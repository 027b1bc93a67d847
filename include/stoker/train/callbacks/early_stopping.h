#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <stoker/train/callback.h>

namespace stoker {

struct EarlyStoppingOptions {
  /// The run stops at this many evaluations in a row without an improvement.
  int64_t patience = 1;
  /// An improvement must beat the best so far by more than this.
  double threshold = 0.0;
  /// The run also stops once the metric is at least this good.
  std::optional<double> target{};
};

/// Stops the run when `metric_for_best_model`, or else `eval_loss`, no longer improves. Without evaluations, it
/// watches what `Trainer::log` is given under that name.
class EarlyStoppingCallback : public Callback {
 public:
  explicit EarlyStoppingCallback(const EarlyStoppingOptions& options = {});

  void on_train_begin(const CallbackContext& context) override;
  void on_log(const CallbackContext& context, const Metrics& logs) override;
  void on_evaluate(const CallbackContext& context, const Metrics& metrics) override;
  bool acts_on_evaluations() const override { return true; }
  std::string state_key() const override { return "stoker::EarlyStoppingCallback"; }
  void save_state(SavedState& state) const override;
  void load_state(const SavedState& state) override;

 private:
  void observe(const CallbackContext& context, const std::optional<MetricReading>& reading);

  EarlyStoppingOptions options_;
  std::optional<double> best_;
  int64_t evaluations_without_gain_ = 0;
};

}  // namespace stoker
