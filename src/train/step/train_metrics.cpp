#include "train/step/train_metrics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>

#include "core/json/json_values.h"
#include "eval/evaluator.h"
#include "train/step/learning_rate_groups.h"

namespace stoker {
namespace {

/// A device that cannot be asked how far it has come is waited for after this many steps.
constexpr size_t kMaxQueuedSteps = 1000;

}  // namespace

void TrainMetrics::begin_run(int64_t max_epoch_losses) {
  Curve curve = args_->incremental_logging ? std::move(loss_curve_) : Curve();
  *this = TrainMetrics(*args_, *state_, *optimizers_, *logger_);
  loss_curve_ = std::move(curve);
  max_epoch_losses_ = max_epoch_losses;
}

void TrainMetrics::add(std::shared_ptr<StepRecord> record, std::string bad_data) {
  queue_.push_back({.number = state_->global_step, .record = std::move(record), .bad_data = std::move(bad_data)});
  const bool must_wait = queue_.size() > kMaxQueuedSteps;
  while (!queue_.empty() && !failure_ && (must_wait || queue_.front().record->is_ready())) {
    count_oldest();
  }
}

void TrainMetrics::sync_and_flush() {
  while (!queue_.empty() && !failure_) {
    count_oldest();
  }
  if (const std::optional<std::string> failure = std::exchange(failure_, std::nullopt)) {
    throw NonFiniteError(*failure);
  }
}

void TrainMetrics::drop_queued_steps() {
  failure_.reset();
  for (const QueuedStep& step : std::exchange(queue_, {})) {
    if (optimizers_->device_scaler() != nullptr) {  // The next run starts from the host's scaler and scheduler.
      optimizers_->follow_device(step.record->wait().outcome);
    }
  }
}

void TrainMetrics::count_oldest() {
  const QueuedStep step = std::move(queue_.front());
  queue_.pop_front();
  const detail::StepFigures result = step.record->wait();
  if (optimizers_->follow_device(result.outcome) && !queue_.empty()) {
    state_->last_step = StepOutput(queue_.back().record, optimizers_->learning_rate());
  }
  ++steps_;
  ++steps_since_log_;
  samples_ += std::llround(step.record->contents().samples.read());
  state_->num_input_tokens_seen += std::llround(step.record->contents().tokens.read());
  if (result.outcome == StepOutcome::NonFinite) {
    ++non_finite_in_a_row_;
  } else if (result.loss) {
    non_finite_in_a_row_ = 0;
    loss_curve_.add(static_cast<double>(step.number + state_->logged_step() - state_->global_step), *result.loss);
    count_loss(*result.loss, step.record->contents().losses);
  }
  if (result.outcome != StepOutcome::Updated) {
    report_skipped(step, result);
  }
}

void TrainMetrics::count_loss(double loss, const LossMeter& losses) {
  since_log_.add(losses);
  in_epoch_.add(losses);
  in_run_.add(losses);
  epoch_step_losses_.push_back(loss);
  if (std::ssize(epoch_step_losses_) > max_epoch_losses_) {
    epoch_step_losses_.pop_front();
  }
}

void TrainMetrics::report_skipped(const QueuedStep& skipped, const detail::StepFigures& step) {
  const int64_t number = skipped.number;
  const Logger& logger = *logger_;
  if (step.outcome == StepOutcome::Empty) {
    if (!std::exchange(warned_of_empty_step_, true)) {
      logger.warn(fmt::format("step {} made no update, since it {}; later steps like it are not reported", number,
                              step.loss ? "gave no gradient" : "had no valid label"));
    }
    return;
  }
  ++state_->skipped_updates;
  if (step.outcome == StepOutcome::Overflow) {
    logger.log(LogLevel::Debug, fmt::format("step {} overflowed, and was skipped; the loss scale is now {}", number,
                                            optimizers_->grad_scaler()->get_scale()));
    return;
  }
  const std::string details = fmt::format("loss {}{}{}", step.loss.value_or(NAN),
                                          step.grad_norm ? fmt::format(", gradient norm {}", *step.grad_norm) : "",
                                          skipped.bad_data.empty() ? "" : "; " + skipped.bad_data);
  const bool updated_before = skipped.record->contents().updated.read() > 0;
  const int64_t limit = args_->max_non_finite_steps;
  if (limit > 0 && non_finite_in_a_row_ >= limit) {
    failure_ = fmt::format(
        "{} steps in a row, up to step {}, met a NaN or an infinity ({}). No such value reached the weights. Check the "
        "data, lower learning_rate, or raise max_non_finite_steps",
        non_finite_in_a_row_, number, details);
  } else {
    logger.warn(fmt::format("step {} met a NaN or an infinity, and was skipped ({}){}", number, details,
                            updated_before ? ", but for what apply_update had already done" : ""));
  }
}

Metrics TrainMetrics::take_log_entry() {
  const std::vector<NamedOptimizer>& optimizers = optimizers_->optimizers();
  steps_since_log_ = 0;
  Metrics entry;
  std::exchange(since_log_, {}).report(entry);
  const StepOutput& step = state_->last_step;
  if (const std::optional<double> norm = step.grad_norm(); norm && step.outcome() == StepOutcome::Updated) {
    entry["grad_norm"] = *norm;
  }
  if (const std::optional<double> rate = step.learning_rate()) {
    entry["learning_rate"] = *rate;
  }
  for (size_t i = 0; i < optimizers.size(); ++i) {
    const std::string name = i == 0 ? "learning_rate" : "learning_rate_" + optimizers[i].name;
    const std::vector<double> rates = optimizers[i].optimizer->learning_rates();
    if (i > 0 && !rates.empty()) {
      entry[name] = rates.front();
    }
    // The arguments can make dozens of groups, whose rates were logged once and keep their ratios.
    const bool differ =
        !has_learning_rates_by_name(*args_) && std::ranges::adjacent_find(rates, std::not_equal_to()) != rates.end();
    for (size_t group = 1; differ && group < rates.size(); ++group) {
      entry[fmt::format("{}_group_{}", name, group)] = rates[group];
    }
  }
  if (state_->skipped_updates > 0) {
    entry["skipped_updates"] = static_cast<double>(state_->skipped_updates);
  }
  if (const GradScaler* scaler = optimizers_->grad_scaler()) {
    entry["loss_scale"] = scaler->get_scale();
  }
  return entry;
}

EpochLosses TrainMetrics::epoch_losses() const {
  return {.mean = in_epoch_.mean().value_or(NAN), .steps = {epoch_step_losses_.begin(), epoch_step_losses_.end()}};
}

void TrainMetrics::end_epoch() {
  in_epoch_ = {};
  epoch_step_losses_.clear();
}

TrainOutput TrainMetrics::output() const {
  const double loss = in_run_.mean().value_or(NAN);
  Metrics losses = {{"loss", loss}};
  in_run_.report(losses);
  if (state_->skipped_updates > 0) {
    losses["skipped_updates"] = static_cast<double>(state_->skipped_updates);
  }
  Metrics metrics = with_prefix("train", losses);
  metrics.merge(speed_metrics("train", clock_.seconds(), samples_, steps_));
  if (const auto tokens = static_cast<double>(state_->num_input_tokens_seen); tokens > 0) {
    metrics["train_tokens_per_second"] = tokens / std::max(metrics.at("train_runtime"), 1e-9);
  }
  return {.global_step = state_->global_step,
          .training_loss = loss,
          .metrics = std::move(metrics),
          .interrupted = state_->interrupted};
}

void TrainMetrics::save_state(SavedState& state) const {
  state.values.update(JsonObject::from_json({{"seconds", clock_.seconds()},
                                             {"losses_since_log", since_log_.to_json()},
                                             {"losses_in_epoch", in_epoch_.to_json()},
                                             {"losses_in_run", in_run_.to_json()},
                                             {"steps_since_log", steps_since_log_},
                                             {"steps", steps_},
                                             {"samples", samples_},
                                             {"tokens", state_->num_input_tokens_seen},
                                             {"non_finite_in_a_row", non_finite_in_a_row_}}));
  state.tensors.set("epoch_step_losses", at::tensor(epoch_losses().steps));
  state.tensors.set("loss_curve", at::tensor(loss_curve_.to_numbers()));
}

void TrainMetrics::load_state(const SavedState& state) {
  const JsonObject& values = state.values;
  clock_ = Stopwatch(values.get<double>("seconds"));
  since_log_ = LossMeter::from_json(member(values.json(), "losses_since_log"));
  in_epoch_ = LossMeter::from_json(member(values.json(), "losses_in_epoch"));
  in_run_ = LossMeter::from_json(member(values.json(), "losses_in_run"));
  steps_since_log_ = values.get<int64_t>("steps_since_log");
  steps_ = values.get<int64_t>("steps");
  samples_ = values.get<int64_t>("samples");
  non_finite_in_a_row_ = values.get<int64_t>("non_finite_in_a_row");
  const at::Tensor& losses = state.tensors["epoch_step_losses"];
  epoch_step_losses_.assign(losses.const_data_ptr<double>(), losses.const_data_ptr<double>() + losses.numel());
  // The first release saved neither of these.
  state_->num_input_tokens_seen = values.contains("tokens") ? values.get<int64_t>("tokens") : 0;
  const at::Tensor curve = state.tensors.find("loss_curve");
  loss_curve_ = curve.defined()
                    ? Curve::from_numbers({curve.const_data_ptr<double>(), static_cast<size_t>(curve.numel())})
                    : Curve();
}

}  // namespace stoker
