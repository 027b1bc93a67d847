// A run's steps and epochs, and the logs, evaluations and saves that follow them.

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>

#include "train/run_impl.h"

namespace stoker {

int64_t TrainingRun::Impl::next_window_size() const {
  const int64_t left = plan_->batches_per_epoch().value_or(INT64_MAX) - batches_in_epoch_;
  return std::clamp<int64_t>(left, 1, args_.gradient_accumulation_steps);
}

void TrainingRun::Impl::begin_epoch() {
  if (!std::exchange(in_epoch_, true)) {
    shared_.control.should_epoch_stop = false;
    shared_.notify(&Callback::on_epoch_begin);
  }
}

std::optional<StepOutput> TrainingRun::Impl::step(const Batch& batch, int64_t window_size) {
  begin_epoch();
  try {
    if (!trainer_.model().is_training()) {  // The host may have served from the model since the last step.
      trainer_.model().set_training(true);
    }
    if (!window_->is_open()) {
      shared_.optimization.apply_schedule();
      shared_.notify(&Callback::on_step_begin);
      window_->open(window_size);
    }
    window_->add(batch);
    if (!window_->is_full()) {
      shared_.notify(&Callback::on_substep_end);
      return std::nullopt;
    }
  } catch (...) {
    window_->discard();
    throw;
  }
  const StepOutput result = finish_window();
  if (shared_.control.should_epoch_stop || batches_in_epoch_ >= plan_->batches_per_epoch().value_or(INT64_MAX)) {
    end_epoch();
  }
  return result;
}

void TrainingRun::Impl::update_weights() {
  try {
    window_->average_gradients();
    shared_.notify(&Callback::on_pre_optimizer_step);
    if (window_->is_fit_for_update()) {
      trainer_.optimizer_step([this] { return window_->replay(); });
    }
  } catch (...) {
    window_->discard();
    throw;
  }
}

StepOutput TrainingRun::Impl::finish_window() {
  update_weights();
  const StepOutput result = window_->result();
  state_.last_step = result;
  tally_.add_step(result, window_->losses(), window_->num_samples());
  batches_in_epoch_ += window_->num_batches();
  window_->close();
  shared_.notify(&Callback::on_optimizer_step);

  trainer_.lr_scheduler().step();
  ++state_.global_step;
  if (const std::optional<int64_t> batches = plan_->batches_per_epoch()) {
    state_.epoch =
        static_cast<double>(epochs_done_) + (static_cast<double>(batches_in_epoch_) / static_cast<double>(*batches));
  }
  if (result.outcome != StepOutcome::Updated) {
    report_skipped_step();
  }
  plan_->after_step(state_, shared_.control);
  shared_.notify(&Callback::on_step_end);
  act_on_requests();
  return result;
}

void TrainingRun::Impl::report_skipped_step() {
  const StepOutput& step = state_.last_step;
  if (step.outcome == StepOutcome::Empty) {
    if (!std::exchange(warned_of_empty_step_, true)) {
      shared_.logger.warn(fmt::format("step {} made no update, since it {}; later steps like it are not reported",
                                      state_.global_step, step.loss ? "gave no gradient" : "had no valid label"));
    }
    return;
  }
  ++state_.skipped_updates;
  const std::string figures = fmt::format("loss {}{}", step.loss.value_or(NAN),
                                          step.grad_norm ? fmt::format(", gradient norm {}", *step.grad_norm) : "");
  if (args_.max_non_finite_steps > 0 && tally_.non_finite_in_a_row() >= args_.max_non_finite_steps) {
    throw NonFiniteError(fmt::format(
        "{} steps in a row, up to step {}, met a NaN or an infinity ({}). The weights are those from before them. "
        "Check the data, lower learning_rate, or raise max_non_finite_steps",
        tally_.non_finite_in_a_row(), state_.global_step, figures));
  }
  shared_.logger.warn(
      fmt::format("step {} met a NaN or an infinity, and was skipped ({})", state_.global_step, figures));
}

void TrainingRun::Impl::end_epoch() {
  if (is_inside_window()) {
    finish_window();
  }
  if (in_epoch_ && !plan_->batches_per_epoch()) {
    state_.epoch = static_cast<double>(epochs_done_ + 1);
  }
  close_epoch();
}

void TrainingRun::Impl::close_epoch() {
  if (!std::exchange(in_epoch_, false)) {
    return;
  }
  ++epochs_done_;
  batches_in_epoch_ = 0;
  trainer_.training_epoch_end(tally_.take_epoch_losses());
  plan_->after_epoch(state_, epochs_done_, shared_.control);
  shared_.notify(&Callback::on_epoch_end);
  act_on_requests();
}

void TrainingRun::Impl::act_on_requests() {
  TrainerControl& control = shared_.control;
  const int64_t step = state_.global_step;
  if (std::exchange(control.should_log, false) && tally_.has_steps_to_log()) {
    trainer_.log(tally_.take_log_entry(state_, trainer_.optimizers()));
  }
  if (std::exchange(control.should_evaluate, false) && latest_.step != step) {
    latest_ = {.step = step, .metrics = evaluate()};
    follow_watched_metric();
  }
  if (std::exchange(control.should_save, false) && std::exchange(last_saved_step_, step) != step) {
    shared_.notify(&Callback::on_save);
  }
}

Metrics TrainingRun::Impl::evaluate() {
  const ScopeExit rng = shared_.shield_global_rng();  // Here too, for what a subclass adds around the base's.
  return trainer_.evaluate({}, {.ignore_keys = options_.ignore_keys_for_eval});
}

void TrainingRun::Impl::follow_watched_metric() {
  Scheduler& scheduler = trainer_.lr_scheduler();
  const bool tracks_best = args_.load_best_model_at_end || args_.metric_for_best_model;
  const std::optional<MetricReading> reading =
      tracks_best || scheduler.needs_metric() ? trainer_.watched_metric(latest_.metrics) : std::nullopt;
  if (!reading) {
    return;
  }
  scheduler.observe(*reading);
  if (tracks_best && (state_.best_metric ? reading->beats(*state_.best_metric) : !std::isnan(reading->value))) {
    state_.best_metric = reading->value;
    state_.best_global_step = state_.global_step;
    best_ = latest_;
    if (args_.load_best_model_at_end) {
      best_weights_ = {};  // First, so that there are never two copies.
      best_weights_ = copy_state_dict(trainer_.model());
    }
  }
}

}  // namespace stoker
