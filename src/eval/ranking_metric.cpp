#include "eval/ranking_metric.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <stoker/eval/ranking.h>

#include "core/messages/range.h"
#include "eval/single_metric.h"

namespace stoker {
namespace {

using Places = std::span<const int64_t>;

double share(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

double ranked_recall(Places places, int64_t num_labels, int64_t /*cutoff*/) {
  return share(std::ssize(places), num_labels);
}

double ranked_precision(Places places, int64_t /*num_labels*/, int64_t cutoff) {
  return share(std::ssize(places), cutoff);
}

double ndcg(Places places, int64_t num_labels, int64_t cutoff) {
  const auto gain_at = [](int64_t place) { return 1 / std::log2(static_cast<double>(place + 1)); };
  double gain = 0;
  for (const int64_t place : places) {
    gain += gain_at(place);
  }
  double best_possible = 0;
  for (int64_t place = 1; place <= std::min(num_labels, cutoff); ++place) {
    best_possible += gain_at(place);
  }
  return gain / best_possible;
}

double ranked_average_precision(Places places, int64_t num_labels, int64_t cutoff) {
  double sum = 0;
  for (int64_t hits = 0; const int64_t place : places) {
    sum += share(++hits, place);
  }
  return sum / static_cast<double>(std::min(num_labels, cutoff));
}

double reciprocal_rank(Places places, int64_t /*num_labels*/, int64_t /*cutoff*/) {
  return places.empty() ? 0 : share(1, places.front());
}

}  // namespace

RankingMetric::RankingMetric(std::string name, std::vector<int64_t> cutoffs, Formula formula)
    : name_(std::move(name)), cutoffs_(std::move(cutoffs)), formula_(formula) {
  if (cutoffs_.empty()) {
    throw ArgumentError(fmt::format("{0} needs a cutoff, as in {0}({{10}})", name_));
  }
  for (const int64_t cutoff : cutoffs_) {
    Range::between(1, 1e15).check("a cutoff of " + name_, cutoff);
  }
  std::ranges::sort(cutoffs_);
  totals_.resize(cutoffs_.size());
}

void RankingMetric::reset() {
  readbacks_.clear();
  std::ranges::fill(totals_, 0);
  rankings_ = 0;
}

void RankingMetric::update(const ModelOutput& output, const Batch& batch) {
  add(search(output, batch));
}

LabelSearch RankingMetric::search(const ModelOutput& output, const Batch& batch) const {
  const std::string name = name_at(depth());
  require_predictions_and_labels(output, batch, name);
  return {output, depth(), name};
}

void RankingMetric::add(const LabelSearch& search) {
  search.find_places(readbacks_, [this](const std::vector<LabelPlaces>& rankings) { add_places(rankings); });
}

void RankingMetric::add_places(const std::vector<LabelPlaces>& rankings) {
  for (const auto& [num_labels, places] : rankings) {
    for (size_t i = 0; i < cutoffs_.size(); ++i) {
      totals_[i] += formula_({places.begin(), std::ranges::upper_bound(places, cutoffs_[i])}, num_labels, cutoffs_[i]);
    }
  }
  rankings_ += static_cast<double>(rankings.size());
}

Metrics RankingMetric::compute() const {
  readbacks_.finish();
  Metrics metrics;
  for (size_t i = 0; i < cutoffs_.size(); ++i) {
    metrics[name_at(cutoffs_[i])] = rankings_ > 0 ? totals_[i] / rankings_ : NAN;
  }
  return metrics;
}

std::optional<bool> RankingMetric::greater_is_better(std::string_view name) const {
  const bool is_own = std::ranges::any_of(cutoffs_, [&](int64_t cutoff) { return name_at(cutoff) == name; });
  return is_own ? std::optional(true) : std::nullopt;
}

std::optional<SavedState> RankingMetric::sums() const {
  readbacks_.finish();
  return SavedState{.values = {{"totals", totals_}, {"rankings", rankings_}}};
}

void RankingMetric::add_sums(const SavedState& sums) {
  const auto totals = sums.values.get<std::vector<double>>("totals");
  for (size_t i = 0; i < totals_.size(); ++i) {
    totals_[i] += totals.at(i);
  }
  rankings_ += sums.values.get<double>("rankings");
}

std::string RankingMetric::name_at(int64_t cutoff) const {
  return fmt::format("{}_{}", name_, cutoff);
}

std::shared_ptr<Metric> recall_at(std::vector<int64_t> cutoffs) {
  return std::make_shared<RankingMetric>("recall_at", std::move(cutoffs), ranked_recall);
}

std::shared_ptr<Metric> precision_at(std::vector<int64_t> cutoffs) {
  return std::make_shared<RankingMetric>("precision_at", std::move(cutoffs), ranked_precision);
}

std::shared_ptr<Metric> ndcg_at(std::vector<int64_t> cutoffs) {
  return std::make_shared<RankingMetric>("ndcg_at", std::move(cutoffs), ndcg);
}

std::shared_ptr<Metric> map_at(std::vector<int64_t> cutoffs) {
  return std::make_shared<RankingMetric>("map_at", std::move(cutoffs), ranked_average_precision);
}

std::shared_ptr<Metric> mrr_at(std::vector<int64_t> cutoffs) {
  return std::make_shared<RankingMetric>("mrr_at", std::move(cutoffs), reciprocal_rank);
}

}  // namespace stoker
