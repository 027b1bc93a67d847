#include "checkpoint/watched_metric.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"

namespace stoker {
namespace {

constexpr std::string_view kPrefix = "eval_";

std::string_view without_prefix(std::string_view name) {
  return name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : name;
}

std::string list_names(const Metrics& metrics) {
  std::vector<std::string> names;
  for (const auto& [name, value] : metrics) {
    names.push_back(name);
  }
  return join_first(names);
}

bool sounds_like_an_error(const std::string& word) {
  constexpr auto kErrorWords = std::to_array<std::string_view>(
      {"error", "err", "mse", "rmse", "mae", "mape", "nll", "perplexity", "ppl", "wer", "cer", "distance", "runtime"});
  return word.ends_with("loss") || std::ranges::find(kErrorWords, word) != kErrorWords.end();
}

}  // namespace

bool sounds_greater_is_better(const std::string& name) {
  return std::ranges::none_of(split(to_lower(name), "_/-@ "), sounds_like_an_error);
}

WatchedMetric::WatchedMetric(const TrainingArguments& args, const std::string& usual_name,
                             std::vector<std::shared_ptr<Metric>> metrics, Logger logger)
    : asked_for_(args.metric_for_best_model.value_or(usual_name)),
      asked_direction_(args.greater_is_better),
      is_strict_(args.strict_metric_for_best_model),
      metrics_(std::move(metrics)),
      logger_(std::move(logger)) {}

std::optional<MetricReading> WatchedMetric::read(const Metrics& metrics) {
  if (!choice_) {
    choice_ = choose(metrics);
  }
  const auto found = choice_ ? metrics.find(choice_->name) : metrics.end();
  if (!choice_ || found == metrics.end()) {
    return std::nullopt;
  }
  choice_->value = found->second;
  return choice_;
}

std::optional<MetricReading> WatchedMetric::choose(const Metrics& metrics) {
  if (is_strict_ && !metrics.contains(asked_for_)) {
    throw ArgumentError(
        fmt::format("metric_for_best_model is '{}', but the evaluation gave only {}; name one of those, or turn "
                    "strict_metric_for_best_model off",
                    asked_for_, list_names(metrics)));
  }
  const std::array<std::string, 7> candidates = {asked_for_,
                                                 std::string(kPrefix) + asked_for_,
                                                 std::string(without_prefix(asked_for_)),
                                                 "eval_accuracy",
                                                 "accuracy",
                                                 "eval_loss",
                                                 "loss"};
  const auto name = std::ranges::find_if(candidates, [&](const auto& each) { return metrics.contains(each); });
  if (name == candidates.end()) {
    if (!std::exchange(warned_of_none_, true)) {
      logger_.warn(
          fmt::format("metric_for_best_model is '{}', but the evaluation gave only {}; no model counts as best",
                      asked_for_, list_names(metrics)));
    }
    return std::nullopt;
  }
  if (*name != asked_for_) {
    logger_.warn(fmt::format("metric_for_best_model is '{}', but the evaluation gave {}; using '{}'", asked_for_,
                             list_names(metrics), *name));
  }
  return MetricReading{.name = *name, .greater_is_better = direction_of(*name)};
}

bool WatchedMetric::is_of_evaluations() const {
  return asked_for_ == "loss" || asked_for_.starts_with(kPrefix) ||
         std::ranges::any_of(metrics_,
                             [&](const auto& metric) { return metric->greater_is_better(asked_for_).has_value(); });
}

bool WatchedMetric::direction_of(const std::string& name) const {
  if (asked_direction_ && without_prefix(name) == without_prefix(asked_for_)) {
    return *asked_direction_;
  }
  // The prefix and the set's name come first, so try each ending of the name.
  for (size_t start = 0; start != std::string::npos;) {
    const std::string_view ending = std::string_view(name).substr(start);
    for (const std::shared_ptr<Metric>& metric : metrics_) {
      if (const std::optional<bool> known = metric->greater_is_better(ending)) {
        return *known;
      }
    }
    if (ending == "loss") {
      return false;
    }
    const size_t separator = name.find('_', start);
    start = separator == std::string::npos ? separator : separator + 1;
  }
  const bool greater = sounds_greater_is_better(name);
  logger_.info(
      fmt::format("going by its name, a {} '{}' is better (greater_is_better)", greater ? "higher" : "lower", name));
  return greater;
}

}  // namespace stoker
