#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <stoker/eval/metric.h>

// Metrics for a model with several tasks, which are reported as `eval_<task>_<metric>`.

namespace stoker {

/// Where a task's tensors are. Each that is left empty is the output's own.
struct TaskOptions {
  /// The name of an extra.
  std::string predictions{};
  /// The name of an extra, or else of a field of the batch.
  std::string labels{};
  /// The name of an extra, where `predictions` are the scores of a second ranking's best items.
  std::string prediction_ids{};
};

/// Gives `metrics` one task's predictions and labels, and as the loss the term named `task`, if there is one. Their
/// figures are named `<task>_<figure>`. Each task needs metric objects of its own.
std::shared_ptr<Metric> for_task(std::string task, std::vector<std::shared_ptr<Metric>> metrics,
                                 TaskOptions options = {});

/// Nested results, as `compute_metrics` or `Metric::compute` returns them: each figure as `<task>_<figure>`, or as it
/// is under the task "".
Metrics flatten_metrics(const std::map<std::string, Metrics>& by_task);

}  // namespace stoker
