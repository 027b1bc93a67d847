#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>
#include <stoker/train/learning_rate_finder.h>

#include "core/messages/range.h"
#include "io/charts/svg_chart.h"
#include "runtime/platform/paths.h"
#include "train/tools/scratch_run.h"
#include "train/trainer_parts.h"

namespace stoker {
namespace {

class LearningRateSweep final : public Callback {
 public:
  explicit LearningRateSweep(const LearningRateOptions& options) : options_(options) {}

  void on_step_begin(const CallbackContext& context) override {
    context.trainer.optimizer().set_lr_factor(1);
    const std::vector<double> base = context.trainer.optimizer().learning_rates();
    if (base.empty() || base.front() <= 0) {
      throw ArgumentError("find_learning_rate scales the optimizer's own rate, so that must be above 0");
    }
    const double share = static_cast<double>(context.state.global_step) / static_cast<double>(options_.num_steps - 1);
    rate_ = options_.min_rate * std::pow(options_.max_rate / options_.min_rate, share);
    for (const NamedOptimizer& named : context.trainer.optimizers()) {
      named.optimizer->set_lr_factor(rate_ / base.front());
    }
  }

  void on_step_end(const CallbackContext& context) override {
    const StepOutput& step = context.state.last_step;
    if (const std::optional<double> loss = step.loss(); loss && step.outcome() == StepOutcome::Updated) {
      curve.rates.push_back(rate_);
      curve.losses.push_back(*loss);
    }
    context.control.should_training_stop |= step.outcome() == StepOutcome::NonFinite || has_diverged();
  }

  LearningRateCurve curve;

 private:
  /// The loss must be far above the worst of the first few, and twice in a row, so that one hard batch does not end the
  /// sweep.
  bool has_diverged() const {
    constexpr int64_t kFirstFew = 5;
    const std::vector<double>& losses = curve.losses;
    if (std::ssize(losses) < kFirstFew + 2) {
      return false;
    }
    const double start = *std::max_element(losses.begin(), losses.begin() + kFirstFew);
    return std::min(losses.back(), losses.end()[-2]) > start + (2 * std::abs(start));
  }

  LearningRateOptions options_;
  double rate_ = 0;
};

/// Averages the neighbours on both sides, since a running mean would move the minimum to a higher learning rate.
std::vector<double> smoothed_losses(const std::vector<double>& losses) {
  const int64_t size = std::ssize(losses);
  const int64_t reach = std::max<int64_t>(size / 30, 1);
  std::vector<double> smooth;
  for (int64_t i = 0; i < size; ++i) {
    const int64_t from = std::max<int64_t>(i - reach, 0);
    const int64_t to = std::min(i + reach + 1, size);
    smooth.push_back(std::accumulate(losses.begin() + from, losses.begin() + to, 0.0) / static_cast<double>(to - from));
  }
  return smooth;
}

std::optional<double> suggest_learning_rate(const LearningRateCurve& curve) {
  const size_t early = curve.losses.size() / 4;
  if (early < 2) {
    return std::nullopt;
  }
  double start = 0;
  double noise = 0;  // It comes from the differences of neighbours, which a steady fall adds little to.
  for (size_t i = 0; i < early; ++i) {
    start += curve.losses[i] / static_cast<double>(early);
    noise += std::pow(curve.losses[i + 1] - curve.losses[i], 2) / static_cast<double>(2 * early);
  }
  const std::vector<double> smooth = smoothed_losses(curve.losses);
  const auto least = std::ranges::min_element(smooth);
  return start - *least > 2 * std::sqrt(noise) ? std::optional(curve.rates.begin()[least - smooth.begin()] / 10)
                                               : std::nullopt;
}

void sweep_only(TrainingArguments& args, int64_t steps) {
  args.output_dir.clear();
  args.max_steps = steps;
  args.lr_scheduler_type = "constant";
  args.lr_scheduler_kwargs = {};
  args.logging_strategy = args.eval_strategy = args.save_strategy = IntervalStrategy::No;
  args.load_best_model_at_end = false;
  args.max_non_finite_steps = args.eval_steps_on_train_set = 0;
}

}  // namespace

std::string LearningRateCurve::to_svg() const {
  const std::vector<double> smooth = smoothed_losses(losses);
  // The losses of a diverging end would flatten all the rest.
  const double start = smooth.empty() ? 0 : smooth.front();
  const double highest = start + std::max(start - (smooth.empty() ? 0 : std::ranges::min(smooth)), std::abs(start) / 2);
  Curve of_steps;
  Curve of_neighbours;
  for (size_t i = 0; i < std::min(rates.size(), losses.size()); ++i) {
    of_steps.add(rates[i], std::min(losses[i], highest));
    of_neighbours.add(rates[i], std::min(smooth[i], highest));
  }
  if (of_steps.points().size() < 2) {
    throw ArgumentError(fmt::format("a learning-rate curve needs two points to be drawn, but has {}", rates.size()));
  }
  return to_svg_file({.title = "Loss against the learning rate",
                      .lines = {{"loss", &of_steps, 0}, {"smoothed", &of_neighbours, 1}},
                      .x_end = rates.back(),
                      .log_x_start = rates.front(),
                      .marked_x = suggestion,
                      .mark_label = fmt::format("suggested {:.2g}", suggestion.value_or(0))});
}

LearningRateCurve find_learning_rate(Trainer& trainer, const LearningRateOptions& options) {
  Range::above(0).check("min_rate", options.min_rate);
  Range::above(options.min_rate).check("max_rate", options.max_rate);
  Range::between(10, 1e6).check("num_steps", options.num_steps);
  const auto sweep = std::make_shared<LearningRateSweep>(options);
  run_and_undo(trainer, {.kind = RunKind::LearningRateSweep,
                         .adjust = [&](TrainerConfig& config) { sweep_only(config.args, options.num_steps); },
                         .callbacks = {sweep}});
  LearningRateCurve curve = std::move(sweep->curve);
  curve.suggestion = suggest_learning_rate(curve);

  std::string message =
      curve.suggestion
          ? fmt::format("of {} rates up to {:.2g}, the suggested learning_rate is {:.2g}", curve.rates.size(),
                        curve.rates.back(), *curve.suggestion)
          : fmt::format("the loss fell at none of {} rates; try more steps, or larger batches", curve.rates.size());
  if (!trainer.args().output_dir.empty() && curve.rates.size() > 1) {
    const std::filesystem::path plot = std::filesystem::path(trainer.args().output_dir) / "learning_rate.svg";
    TrainerParts::of(trainer).context.ranks().on_main("writing the learning-rate curve",
                                                      [&] { write_text_file(plot, curve.to_svg()); });
    message += fmt::format("; the curve is in '{}'", to_utf8(plot));
  }
  trainer.logger().info(message);
  return curve;
}

}  // namespace stoker
