#include "train/run_tally.h"

#include <cmath>
#include <utility>

#include "eval/evaluator.h"

namespace stoker {

void RunTally::add_step(const StepOutput& step, const LossMeter& losses, int64_t samples) {
  ++steps_;
  ++steps_since_log_;
  samples_ += samples;
  if (step.outcome == StepOutcome::NonFinite) {
    ++non_finite_in_a_row_;
    return;
  }
  if (!step.loss) {
    return;
  }
  non_finite_in_a_row_ = 0;
  since_log_.add(losses);
  in_epoch_.add(losses);
  in_run_.add(losses);
  epoch_step_losses_.push_back(*step.loss);
  if (std::ssize(epoch_step_losses_) > max_epoch_losses_.value_or(INT64_MAX)) {
    epoch_step_losses_.pop_front();
  }
}

Metrics RunTally::take_log_entry(const TrainerState& state, const std::vector<NamedOptimizer>& optimizers) {
  steps_since_log_ = 0;
  Metrics entry;
  std::exchange(since_log_, {}).report(entry);
  const StepOutput& step = state.last_step;
  if (step.grad_norm && step.outcome == StepOutcome::Updated) {
    entry["grad_norm"] = *step.grad_norm;
  }
  if (step.learning_rate) {
    entry["learning_rate"] = *step.learning_rate;
  }
  for (size_t i = 1; i < optimizers.size(); ++i) {
    if (const std::vector<double> rates = optimizers[i].optimizer->learning_rates(); !rates.empty()) {
      entry["learning_rate_" + optimizers[i].name] = rates.front();
    }
  }
  if (state.skipped_updates > 0) {
    entry["skipped_updates"] = static_cast<double>(state.skipped_updates);
  }
  return entry;
}

EpochLosses RunTally::take_epoch_losses() {
  const std::deque<double> steps = std::exchange(epoch_step_losses_, {});
  return {.mean = std::exchange(in_epoch_, {}).mean().value_or(NAN), .steps = {steps.begin(), steps.end()}};
}

TrainOutput RunTally::output(const TrainerState& state) const {
  const double loss = in_run_.mean().value_or(NAN);
  Metrics figures = {{"loss", loss}};
  in_run_.report(figures);
  if (state.skipped_updates > 0) {
    figures["skipped_updates"] = static_cast<double>(state.skipped_updates);
  }
  Metrics metrics = with_prefix("train", figures);
  metrics.merge(speed_metrics("train", clock_.seconds(), samples_, steps_));
  return {.global_step = state.global_step, .training_loss = loss, .metrics = std::move(metrics)};
}

}  // namespace stoker
