#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <stoker/core/logger.h>
#include <stoker/core/training_arguments.h>
#include <stoker/eval/metric.h>

namespace stoker {

/// Guesses from a name such as "eval_rmse" or "reward" whether a greater value is better.
bool sounds_greater_is_better(const std::string& name);

/// Finds the metric that `metric_for_best_model` means, and its direction. The first one found stays the choice.
class WatchedMetric {
 public:
  /// `usual_name` is the default if the arguments name no metric.
  WatchedMetric(const TrainingArguments& args, const std::string& usual_name,
                std::vector<std::shared_ptr<Metric>> metrics, Logger logger);

  std::optional<MetricReading> read(const Metrics& metrics);
  /// Returns whether the name is that of a metric which an evaluation gives.
  bool is_of_evaluations() const;

 private:
  std::optional<MetricReading> choose(const Metrics& metrics);
  bool direction_of(const std::string& name) const;

  std::string asked_for_;
  std::optional<bool> asked_direction_;
  bool is_strict_;
  std::vector<std::shared_ptr<Metric>> metrics_;
  Logger logger_;
  std::optional<MetricReading> choice_;
  bool warned_of_none_ = false;
};

}  // namespace stoker
