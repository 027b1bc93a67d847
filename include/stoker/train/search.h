#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <stoker/train/trainer.h>

namespace stoker {

/// Both ends are included. With `log`, each power of ten is equally likely.
struct FloatRange {
  double low = 0;
  double high = 1;
  bool log = false;
};

struct IntRange {
  int64_t low = 0;
  int64_t high = 1;
  bool log = false;
};

using Choices = std::vector<JsonObject::Value>;

/// Maps names to the values to try. A name is that of a training argument, or one of your own.
using SearchSpace = std::map<std::string, std::variant<FloatRange, IntRange, Choices>>;

enum class SearchSampler : uint8_t { Tpe, Random, Grid };

/// After `min_evaluations` evaluations, and again after each `reduction_factor` times as many, a trial goes on only if
/// it is in the best 1 / `reduction_factor` of those that came so far.
struct SuccessiveHalving {
  int64_t min_evaluations = 1;
  int64_t reduction_factor = 3;
};

struct SearchOptions {
  /// Every trial starts from these. The study is kept in their `output_dir`.
  TrainingArguments args{};
  SearchSpace space{};
  /// Counts the trials of the whole study. If it is unset, there are 20, or one for each point of a grid.
  std::optional<int64_t> n_trials{};
  SearchSampler sampler = SearchSampler::Tpe;
  std::optional<SuccessiveHalving> pruning{};
  /// If this is unset, it is `metric_for_best_model`, or else "eval_loss".
  std::optional<std::string> metric{};
  /// If this is unset, the argument of the same name decides, or else the metric's name.
  std::optional<bool> greater_is_better{};
  /// Seeds the sampler. If it is unset, it is the arguments' `seed`.
  std::optional<int64_t> seed{};
};

/// Holds one point of the search space, while it is being tried.
class Trial {
 public:
  virtual ~Trial() = default;

  virtual int64_t number() const = 0;
  /// Returns the search's arguments with this trial's values and folder, set to resume. Give them to the Trainer.
  virtual const TrainingArguments& args() const = 0;
  /// Returns the value of one of the space's names.
  template <JsonReadable T>
  T get(std::string_view name) {
    return values_with(name).get<T>(name);
  }

  /// Returns the callback that prunes this trial and notices an interruption. Add it to a Trainer that you run
  /// yourself.
  virtual std::shared_ptr<Callback> callback() = 0;
  /// Does that callback's work for a trial without a Trainer. `evaluations` counts the results so far, with this one.
  virtual bool should_prune(int64_t evaluations, double value) = 0;

 private:
  virtual const JsonObject& values_with(std::string_view name) = 0;
};

enum class TrialState : uint8_t { Unfinished, Complete, Pruned, Failed };

struct TrialResult {
  int64_t number = 0;
  TrialState state = TrialState::Unfinished;
  JsonObject values{};
  /// Holds the metric at the end, or where the trial was pruned.
  std::optional<double> objective{};
  std::string output_dir{};
  /// Says why the trial failed.
  std::string error{};
};

struct SearchResult {
  /// This is the best complete trial. It is unset only if the search was interrupted before there was one.
  std::optional<TrialResult> best{};
  std::vector<TrialResult> trials{};
  /// Is true if a trial was interrupted, which ends the search. The same call then goes on with it.
  bool interrupted = false;
};

/// Trains the Trainer of each trial, and evaluates it unless its run did. A trial that throws is recorded as failed,
/// and the search throws only if none completes. It resumes the study in `output_dir`, which processes may share.
SearchResult hyperparameter_search(const std::function<std::unique_ptr<Trainer>(Trial&)>& make_trainer,
                                   const SearchOptions& options);
/// Does the same where your function does a trial's work, and returns its metric.
SearchResult hyperparameter_search(const std::function<double(Trial&)>& objective, const SearchOptions& options);

}  // namespace stoker
