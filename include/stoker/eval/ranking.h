#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <stoker/eval/metric.h>

// Ranking metrics. Each gives one figure a cutoff: `recall_at({10, 20})` gives "recall_at_10" and "recall_at_20".
//
// The predictions are a score for every item along their last dimension, or a model's own best items with
// `prediction_ids`, where -1 is an empty slot. The labels are item ids: one for each ranking, or several along a last
// dimension, padded with -100. A figure is the mean over the rankings that have a label.

namespace stoker {

/// The share of the labels that are among the best k. With one label, that is the hit rate.
std::shared_ptr<Metric> recall_at(std::vector<int64_t> cutoffs);
/// The labels among the best k, divided by k.
std::shared_ptr<Metric> precision_at(std::vector<int64_t> cutoffs);
/// The sum of 1 / log2(place + 1) over the labels among the best k, as a share of the best possible.
std::shared_ptr<Metric> ndcg_at(std::vector<int64_t> cutoffs);
/// The sum of the precision at each label among the best k, divided by k or the number of labels if that is less.
std::shared_ptr<Metric> map_at(std::vector<int64_t> cutoffs);
/// 1 / the place of the best label, or 0 where none is among the best k.
std::shared_ptr<Metric> mrr_at(std::vector<int64_t> cutoffs);

}  // namespace stoker
