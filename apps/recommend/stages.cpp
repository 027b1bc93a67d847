#include "recommend/stages.h"

#include <array>
#include <cmath>

#include <ATen/ops/full.h>
#include <fmt/format.h>

#include <stoker/checkpoint/checkpoint.h>
#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>

#include "common/search.h"

namespace app {
namespace {

constexpr std::string_view kValidationPrefix = "eval_validation";
constexpr std::array kHeadlines = {"recall_at_10", "ndcg_at_10", "popularity_recall_at_10", "popularity_ndcg_at_10"};
constexpr int64_t kNumHeadlines = std::ssize(kHeadlines);

std::optional<std::string> find_checkpoint(const stoker::TrainingArguments& args, const stoker::Logger& logger) {
  if (args.resume_from_checkpoint != "auto") {
    return args.resume_from_checkpoint;
  }
  const auto last = args.output_dir.empty() ? std::nullopt : stoker::get_last_checkpoint(args.output_dir, logger);
  return last ? std::optional(last->string()) : std::nullopt;
}

/// Prints each of the model's metrics with the baseline's beside it.
void print_figures(const stoker::Metrics& figures, std::string_view prefix) {
  for (const char* name : {"recall_at_10", "ndcg_at_10"}) {
    const auto baseline = figures.find(fmt::format("{}popularity_{}", prefix, name));
    fmt::print("{}{} {:.4f}{}\n", prefix, name, figures.at(fmt::format("{}{}", prefix, name)),
               baseline == figures.end() ? "" : fmt::format("  (popularity {:.4f})", baseline->second));
  }
}

/// `evaluate` takes each stage's own data. This stand-in tells the Trainer so, which would otherwise warn that it has
/// none.
stoker::TrainerConfig with_evaluation_declared(stoker::TrainerConfig config) {
  if (config.args.eval_strategy != stoker::IntervalStrategy::No || config.args.eval_on_start) {
    config.eval_dataset = stoker::tensor_dataset({{"unread", at::zeros({1})}});
  }
  return config;
}

}  // namespace

StagedTrainer::StagedTrainer(stoker::TrainerConfig config, Plan plan)
    : Trainer(with_evaluation_declared(std::move(config))),
      plan_(std::move(plan)),
      headlines_(at::full({plan_.data->shape().stages, kNumHeadlines}, NAN, at::kDouble)) {
  if (plan_.is_incremental) {
    register_state("window_results", stoker::tensor_state({{"figures", headlines_}}));
  }
}

stoker::Metrics StagedTrainer::evaluate(const stoker::DataSource& dataset, const stoker::EvaluateOptions& options) {
  if (dataset) {
    return Trainer::evaluate(dataset, options);
  }
  return stage_.validation ? Trainer::evaluate(stage_.validation, {.metric_key_prefix = std::string(kValidationPrefix)})
                           : Trainer::evaluate(stage_.test, options);
}

bool StagedTrainer::run_stages() {
  join_trial(*this);
  const int64_t stages = plan_.data->shape().stages;
  stoker::TrainOptions options;
  int64_t first = 0;
  if (plan_.is_incremental) {
    options.resume_from_checkpoint = find_checkpoint(args(), logger());
    first = options.resume_from_checkpoint ? stoker::verify_checkpoint(*options.resume_from_checkpoint).run_index : 0;
  }
  if (first >= stages) {
    throw stoker::ArgumentError(
        fmt::format("the checkpoint is of window {}, but this run trains on only {}; give the data and windows that it "
                    "was made with",
                    first + 1, stages));
  }
  stoker::Metrics figures;
  for (int64_t index = first; index < stages; ++index) {
    stage_ = plan_.data->stage(index, plan_.context);
    const std::optional<stoker::Metrics> result = run_stage(std::exchange(options, {}));
    if (!result) {
      return false;
    }
    figures = *result;
    for (int64_t column = 0; plan_.is_incremental && column < kNumHeadlines; ++column) {
      headlines_[index][column] = figures.at(fmt::format("eval_{}", kHeadlines.at(column)));
    }
  }
  if (!figures.empty()) {
    report(figures);
  }
  return true;
}

std::optional<stoker::Metrics> StagedTrainer::run_stage(const stoker::TrainOptions& options) {
  stoker::Metrics baseline = score_baseline();  // This comes first, so that it warns before the long wait.
  stoker::Metrics figures;
  if (plan_.trains) {
    set_train_dataset(stage_.train);
    const stoker::TrainOutput output = train(options);
    if (output.interrupted) {
      return std::nullopt;
    }
    figures = output.metrics;
  }
  if (!stage_.test) {
    return stoker::Metrics();
  }
  if (!figures.contains("eval_runtime")) {
    figures.merge(evaluate(stage_.test));
  }
  if (!baseline.empty()) {
    log(baseline);
  }
  figures.merge(baseline);
  if (plan_.is_incremental) {
    logger().info(fmt::format("trained on window {} of {}, and evaluated on the next, {}", state().run_index + 1,
                              headlines_.size(0), stage_.name));
  }
  return figures;
}

stoker::Metrics StagedTrainer::score_baseline() {
  if (!stage_.test || !stage_.item_counts.defined()) {
    return {};
  }
  const Baseline baseline = score_popularity(stage_, plan_.protocol, args());
  if (!plan_.protocol.keeps_seen && baseline.repeats >= 0.05 && !std::exchange(has_warned_of_repeats_, true)) {
    logger().warn(
        fmt::format("{:.0f}% of the held-out items are repeats, which are left out of the ranking and so count as "
                    "misses; give --keep_seen true to rank them",
                    100 * baseline.repeats));
  }
  return baseline.metrics;
}

void StagedTrainer::report(const stoker::Metrics& figures) {
  stoker::Metrics means;
  for (int64_t column = 0; plan_.is_incremental && column < kNumHeadlines; ++column) {
    means[fmt::format("eval_mean_{}", kHeadlines.at(column))] = headlines_.select(1, column).mean().item<double>();
  }
  stoker::Metrics all = means;
  all.insert(figures.begin(), figures.end());
  save_metrics(all);
  if (state().is_world_process_zero) {
    if (!means.empty()) {
      print_figures(means, "eval_mean_");
    }
    print_figures(figures, "eval_");
  }
}

std::string validation_key(std::string_view figure) {
  for (const std::string_view prefix : {"eval_", "validation_"}) {
    figure.remove_prefix(figure.starts_with(prefix) ? prefix.size() : 0);
  }
  return fmt::format("{}_{}", kValidationPrefix, figure);
}

}  // namespace app
