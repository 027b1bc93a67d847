#include "train/search/search_plan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "checkpoint/watched_metric.h"
#include "core/arguments/argument_table.h"
#include "core/json/json_values.h"
#include "runtime/distributed/ranks.h"
#include "train/search/tpe.h"

namespace stoker {
namespace {

constexpr double kMaxTrials = 10'000;
constexpr size_t kMaxDimensions = 100;
constexpr int kAttemptsAtNewPoint = 100;

void check_search_options(const SearchOptions& options) {
  const TrainingArguments& args = options.args;
  Range::between(1, kMaxDimensions).check("the number of names in the search space", options.space.size());
  if (args.dry_run || args.find_learning_rate || args.push_to_hub ||
      args.resume_from_checkpoint.value_or("auto") != "auto") {
    throw ArgumentError(
        "a search cannot have dry_run, find_learning_rate, push_to_hub, or a checkpoint to resume; those are for one "
        "run");
  }
  if (args.ddp_enabled && !Ranks::launched().is_alone()) {
    throw ArgumentError("a trial runs in one process; set ddp_enabled to false, and each rank takes trials of its own");
  }
  if (options.pruning) {
    Range::between(1, 1e9).check("min_evaluations", options.pruning->min_evaluations);
    Range::between(2, 1e3).check("reduction_factor", options.pruning->reduction_factor);
  }
}

int64_t count_trials(const SearchOptions& options, const Dimensions& dimensions) {
  const Range allowed = Range::between(1, kMaxTrials);
  if (options.sampler != SearchSampler::Grid) {
    return allowed.check("n_trials", options.n_trials.value_or(20));
  }
  double points = 1;
  for (const Dimension& dimension : dimensions) {
    if (!dimension.size()) {
      throw ArgumentError(fmt::format("a grid needs a list of values for '{}', and not a range", dimension.name()));
    }
    points *= static_cast<double>(dimension.size().value_or(1));
  }
  const double wanted = options.n_trials ? std::min(points, static_cast<double>(*options.n_trials)) : points;
  return std::llround(allowed.check("the number of the grid's trials", wanted));
}

std::optional<bool> direction_in(const TrainingArguments& args, const std::string& metric) {
  return args.metric_for_best_model.value_or(metric) == metric ? args.greater_is_better : std::nullopt;
}

}  // namespace

SearchPlan::SearchPlan(const SearchOptions& options, const std::string& usual_metric)
    : options_(options),
      metric_(options.metric.value_or(options.args.metric_for_best_model.value_or(usual_metric))),
      greater_is_better_(options.greater_is_better.value_or(
          direction_in(options.args, metric_).value_or(metric_ != usual_metric && sounds_greater_is_better(metric_)))),
      seed_(options.seed.value_or(options.args.seed)) {
  check_search_options(options);
  for (const auto& [name, values] : options.space) {
    dimensions_.emplace_back(name, values);
  }
  n_trials_ = count_trials(options, dimensions_);
}

JsonObject SearchPlan::definition() const {
  constexpr std::array kSamplerNames = {"tpe", "random", "grid"};
  nlohmann::json space;
  nlohmann::json fixed = hyperparameters_of(options_.args).json();
  if (options_.pruning) {  // The rungs count evaluations.
    fixed["eval_steps"] = options_.args.eval_steps.value_or(options_.args.logging_steps);
  }
  for (const Dimension& dimension : dimensions_) {
    space[dimension.name()] = dimension.to_json();
    fixed.erase(dimension.name());
  }
  const std::optional<SuccessiveHalving>& pruning = options_.pruning;
  return JsonObject::from_json(
      {{"space", space},
       {"sampler", kSamplerNames.at(static_cast<size_t>(options_.sampler))},
       {"pruning", pruning ? nlohmann::json{pruning->min_evaluations, pruning->reduction_factor} : nlohmann::json()},
       {"metric", metric_},
       {"greater_is_better", greater_is_better_},
       {"arguments", fixed}});
}

JsonObject SearchPlan::propose(std::span<const TrialRecord> trials) const {
  Rng rng = Rng(static_cast<uint64_t>(seed_)).fork(trials.size());
  nlohmann::json values;
  if (options_.sampler == SearchSampler::Grid) {
    for (int64_t rest = std::ssize(trials); const Dimension& dimension : dimensions_) {
      const int64_t size = dimension.size().value_or(1);
      values[dimension.name()] = dimension.nth_value(std::exchange(rest, rest / size) % size);
    }
    return JsonObject::from_json(std::move(values));
  }
  SearchPoint point(dimensions_.size());
  if (options_.sampler == SearchSampler::Random) {
    std::ranges::generate(point, [&] { return rng.uniform(); });
  } else {
    // A trial that is still running counts as a bad one, which keeps processes from trying the same place.
    std::vector<TrialRecord> ranked(trials.begin(), trials.end());
    std::ranges::stable_sort(ranked, std::bind_front(&SearchPlan::is_better, this));
    std::vector<SearchPoint> points;
    size_t scored = 0;
    for (const TrialRecord& trial : ranked) {
      std::ranges::transform(dimensions_, point.begin(), [&](const Dimension& dimension) {
        return dimension.position_of(member(trial.result.values.json(), dimension.name()));
      });
      points.push_back(point);
      scored += trial.result.objective ? 1 : 0;
    }
    point = propose_with_tpe(dimensions_, points, scored, rng);
  }
  // A trial that repeats another would give the same result, so a random point replaces it while any are left.
  for (int attempt = 0; attempt < kAttemptsAtNewPoint; ++attempt) {
    for (size_t d = 0; d < point.size(); ++d) {
      values[dimensions_[d].name()] = dimensions_[d].value_at(point[d]);
    }
    if (std::ranges::none_of(trials, [&](const TrialRecord& trial) { return trial.result.values.json() == values; })) {
      break;
    }
    std::ranges::generate(point, [&] { return rng.uniform(); });
  }
  return JsonObject::from_json(std::move(values));
}

TrainingArguments SearchPlan::arguments_for(const TrialResult& trial) const {
  TrainingArguments args = options_.args;
  for (const auto& item : trial.values.json().items()) {
    const JsonObject one = JsonObject::from_json({{item.key(), item.value()}});
    const bool is_programs = find_argument(item.key()) == nullptr || args.program_arguments.contains(item.key());
    is_programs ? args.program_arguments.update(one) : args.update(one);
  }
  args.output_dir = trial.output_dir;
  args.overwrite_output_dir = false;
  args.resume_from_checkpoint = trial.output_dir.empty() ? std::nullopt : std::optional<std::string>("auto");
  return args;
}

size_t SearchPlan::rungs_within(int64_t evaluations) const {
  size_t rungs = 0;
  if (const std::optional<SuccessiveHalving>& pruning = options_.pruning) {
    for (int64_t left = evaluations / pruning->min_evaluations; left > 0; left /= pruning->reduction_factor) {
      ++rungs;
    }
  }
  return rungs;
}

/// This is the asynchronous form (Li et al., 2020), in which no trial waits for the others.
bool SearchPlan::should_prune(const TrialRecord& trial, std::span<const TrialRecord> trials) const {
  const size_t rung = trial.rungs.size() - 1;
  int64_t rivals = 0;
  int64_t better = 0;
  for (const TrialRecord& other : trials) {
    if (other.rungs.size() > rung) {
      ++rivals;
      better += cost_of(other.rungs[rung]) < cost_of(trial.rungs[rung]) ? 1 : 0;
    }
  }
  const int64_t kept = std::max<int64_t>(rivals / options_.pruning.value_or(SuccessiveHalving()).reduction_factor, 1);
  return std::isnan(trial.rungs[rung]) || better >= kept;
}

bool SearchPlan::is_better(const TrialRecord& one, const TrialRecord& other) const {
  const auto key = [this](const TrialRecord& trial) {
    const bool is_pruned = trial.result.state == TrialState::Pruned;
    return std::tuple(!trial.result.objective, is_pruned, is_pruned ? -std::ssize(trial.rungs) : 0,
                      cost_of(trial.result.objective.value_or(NAN)));
  };
  return key(one) < key(other);
}

double SearchPlan::cost_of(double value) const {
  if (std::isnan(value)) {
    return HUGE_VAL;
  }
  return greater_is_better_ ? -value : value;
}

}  // namespace stoker
