#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "train/search/dimension.h"
#include "train/search/trial_record.h"

namespace stoker {

/// Holds a search's options, checked and with their defaults filled in. It makes the decisions that follow from those
/// and from the trials so far, and knows no file.
class SearchPlan {
 public:
  SearchPlan(const SearchOptions& options, const std::string& usual_metric);

  const SearchOptions& options() const { return options_; }
  int64_t n_trials() const { return n_trials_; }
  const std::string& metric() const { return metric_; }
  /// Returns what must stay the same for the whole study.
  JsonObject definition() const;

  /// Returns the values of the next trial. They depend only on the seed and on `trials`.
  JsonObject propose(std::span<const TrialRecord> trials) const;
  TrainingArguments arguments_for(const TrialResult& trial) const;
  /// Returns how many rungs of successive halving lie within that many evaluations.
  size_t rungs_within(int64_t evaluations) const;
  /// Returns whether `trial`, which is one of `trials`, should stop at its latest rung.
  bool should_prune(const TrialRecord& trial, std::span<const TrialRecord> trials) const;
  /// Complete trials come first, then pruned ones by how far they came, then unfinished and failed ones.
  bool is_better(const TrialRecord& one, const TrialRecord& other) const;

 private:
  /// Lower is better, and NaN is the worst.
  double cost_of(double value) const;

  SearchOptions options_;
  Dimensions dimensions_;
  std::string metric_;
  bool greater_is_better_;
  int64_t seed_;
  int64_t n_trials_;
};

}  // namespace stoker
