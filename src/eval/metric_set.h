#pragma once

#include <memory>
#include <vector>

#include <stoker/eval/metric.h>

namespace stoker {

/// Several metrics of the same predictions, as one. The ranking metrics among them share one search for the best items.
class MetricSet : public Metric {
 public:
  /// Throws where a metric is null, or would be updated twice.
  explicit MetricSet(std::vector<std::shared_ptr<Metric>> metrics);

  void reset() override;
  void update(const ModelOutput& output, const Batch& batch) override;
  Metrics compute() const override;
  std::optional<bool> greater_is_better(std::string_view name) const override;
  /// Nothing unless every metric has sums.
  std::optional<SavedState> sums() const override;
  void add_sums(const SavedState& sums) override;

  /// `update`, which returns the figures of this batch alone. A metric without sums cannot set its earlier batches
  /// aside, and gives those of all so far.
  Metrics update_and_report(const ModelOutput& output, const Batch& batch);
  bool empty() const { return metrics_.empty(); }

 private:
  /// Those of the sets within it too.
  std::vector<const Metric*> all_members() const;

  std::vector<std::shared_ptr<Metric>> metrics_;
};

/// Throws where a name is there already.
void add_figures(Metrics& all, const Metrics& more);

}  // namespace stoker
