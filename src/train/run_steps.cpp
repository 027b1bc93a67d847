// A run's steps and epochs, and the logs, evaluations and saves that follow them.

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/rethrow.h"
#include "runtime/stop_signals.h"
#include "train/batch_prep.h"
#include "train/best_model.h"
#include "train/run_impl.h"

namespace stoker {

bool is_wholly_in_evaluation_mode(const Model& model) {
  return !model.is_training() && std::ranges::count(model.modes(), true) == 0;
}

void TrainingRun::Impl::enter_training_mode() const {
  if (is_wholly_in_evaluation_mode(trainer_.model())) {
    trainer_.model().set_training(true);
  }
}

int64_t TrainingRun::Impl::next_window_size() const {
  const int64_t left = progress().epoch_size.batches.value_or(INT64_MAX) - progress().batches_in_epoch;
  return std::clamp<int64_t>(left, 1, args_.gradient_accumulation_steps);
}

void TrainingRun::Impl::begin_epoch() {
  if (!std::exchange(progress().in_epoch, true)) {
    core_.control.should_epoch_stop = false;
    progress().epoch_end_reported = false;
    core_.notify(&Callback::on_epoch_begin);
  }
}

BatchReader TrainingRun::Impl::open_epoch(DataLoader& loader) {
  begin_epoch();
  RunProgress& place = progress();
  const int64_t epoch = place.past_epochs + place.epochs_done;
  const at::Device device = device_of(trainer_.model());
  if (place.batches_in_epoch == 0) {
    place.rng_at_epoch_start = args_.manage_global_rng ? capture_global_rng(device) : TensorDict();
    return loader.open(epoch);
  }
  const ScopeExit rng = core_.shield_global_rng();
  restore_global_rng(args_.manage_global_rng ? place.rng_at_epoch_start : TensorDict(), device);
  return loader.open_at(epoch, place.batches_in_epoch);
}

std::optional<StepOutput> TrainingRun::Impl::step(const Batch& batch, int64_t window_size) {
  begin_epoch();
  try {
    enter_training_mode();  // The host may have served from the model since the last step.
    if (!window_->is_open()) {
      progress().in_step = true;
      core_.optimization.apply_schedule();
      core_.notify(&Callback::on_step_begin);
      window_->open(window_size);
    }
    window_->add(batch);
    if (!window_->is_full()) {
      core_.notify(&Callback::on_substep_end);
      return std::nullopt;
    }
  } catch (...) {
    drop_window();
    throw;
  }
  const StepOutput result = finish_window();
  end_epoch_if_over();
  return result;
}

void TrainingRun::Impl::drop_window() {
  progress().in_step = false;
  window_->discard();
}

void TrainingRun::Impl::update_weights() {
  try {
    window_->average_gradients();
    core_.notify(&Callback::on_pre_optimizer_step);
    if (window_->is_fit_for_update()) {
      trainer_.optimizer_step([this] { return window_->replay(); });
    }
  } catch (const c10::Error&) {
    drop_window();
    rethrow_as<ModelError>(fmt::format("the update of step {} failed", state_.global_step + 1));
  } catch (...) {
    drop_window();
    throw;
  }
}

StepOutput TrainingRun::Impl::finish_window() {
  update_weights();
  RunProgress& place = progress();
  const StepOutput result = window_->result();
  state_.last_step = result;
  place.tally.add_step(result, window_->losses(), window_->num_samples());
  place.batches_in_epoch += window_->num_batches();
  place.epoch_end_reported = false;
  window_->close();
  core_.notify(&Callback::on_optimizer_step);

  trainer_.lr_scheduler().step();
  ++state_.global_step;
  place.in_step = false;
  if (const std::optional<int64_t> batches = place.epoch_size.batches) {
    state_.epoch = static_cast<double>(place.epochs_done) +
                   (static_cast<double>(place.batches_in_epoch) / static_cast<double>(*batches));
  }
  if (result.outcome != StepOutcome::Updated) {
    report_skipped_step();
  }
  plan_->after_step(state_, core_.control);
  core_.notify(&Callback::on_step_end);
  notice_interruption();
  act_on_requests();
  return result;
}

void TrainingRun::Impl::report_skipped_step() {
  const StepOutput& step = state_.last_step;
  if (step.outcome == StepOutcome::Empty) {
    if (!std::exchange(warned_of_empty_step_, true)) {
      core_.logger.warn(fmt::format("step {} made no update, since it {}; later steps like it are not reported",
                                    state_.global_step, step.loss ? "gave no gradient" : "had no valid label"));
    }
    return;
  }
  ++state_.skipped_updates;
  const std::string figures = fmt::format("loss {}{}", step.loss.value_or(NAN),
                                          step.grad_norm ? fmt::format(", gradient norm {}", *step.grad_norm) : "");
  if (args_.max_non_finite_steps > 0 && progress().tally.non_finite_in_a_row() >= args_.max_non_finite_steps) {
    throw NonFiniteError(fmt::format(
        "{} steps in a row, up to step {}, met a NaN or an infinity ({}). The weights are those from before them. "
        "Check the data, lower learning_rate, or raise max_non_finite_steps",
        progress().tally.non_finite_in_a_row(), state_.global_step, figures));
  }
  core_.logger.warn(fmt::format("step {} met a NaN or an infinity, and was skipped ({})", state_.global_step, figures));
}

bool TrainingRun::Impl::is_asked_to_stop() const {
  return core_.stop_requested || (args_.stop_on_signal && stop_signal_came()) ||
         (args_.max_train_seconds && clock_.seconds() >= *args_.max_train_seconds);
}

/// A run that is at its end anyway ends as usual.
void TrainingRun::Impl::notice_interruption() {
  state_.interrupted = state_.interrupted || (!core_.control.should_training_stop && is_asked_to_stop());
}

void TrainingRun::Impl::end_epoch_if_over() {
  if (core_.control.should_epoch_stop ||
      progress().batches_in_epoch >= progress().epoch_size.batches.value_or(INT64_MAX)) {
    end_epoch();
  }
}

void TrainingRun::Impl::end_epoch() {
  if (is_inside_window()) {
    finish_window();
  }
  RunProgress& place = progress();
  if (!place.in_epoch || state_.interrupted) {  // The resumed run will end it, with its evaluation.
    return;
  }
  if (!place.epoch_size.batches) {
    state_.epoch = static_cast<double>(place.epochs_done + 1);
  }
  core_.control.should_training_stop |= plan_->is_complete(state_, place.epochs_done + 1);
  report_epoch_end();
  place.in_epoch = false;
  ++place.epochs_done;
  place.batches_in_epoch = 0;
  place.tally.forget_epoch();
  act_on_requests();
}

void TrainingRun::Impl::report_epoch_end() {
  if (progress().in_epoch && !std::exchange(progress().epoch_end_reported, true)) {
    trainer_.training_epoch_end(progress().tally.epoch_losses());
    plan_->after_epoch(state_, core_.control);
    core_.notify(&Callback::on_epoch_end);
  }
}

void TrainingRun::Impl::act_on_requests() {
  TrainerControl& control = core_.control;
  RunProgress& place = progress();
  if (std::exchange(control.should_log, false) && place.tally.has_steps_to_log()) {
    trainer_.log(place.tally.take_log_entry(state_, trainer_.optimizers()));
  }
  if (state_.interrupted) {  // An evaluation that is due stays so in the checkpoint.
    return;
  }
  if (control.should_evaluate && place.latest.step != state_.global_step) {
    place.latest = {.step = state_.global_step, .metrics = evaluate()};
    follow_watched_metric();
  }
  control.should_evaluate = false;
  place.stopped_by_callback = control.should_training_stop && !plan_->is_complete(state_, place.epochs_done);
  if (std::exchange(control.should_save, false) && checkpointer_) {
    checkpointer_->save_step();
  }
  if (checkpointer_) {
    checkpointer_->poll();
  }
}

Metrics TrainingRun::Impl::evaluate() {
  const ScopeExit rng = core_.shield_global_rng();  // Here too, for what a subclass adds around the base's.
  return trainer_.evaluate({}, {.ignore_keys = options_.ignore_keys_for_eval});
}

void TrainingRun::Impl::follow_watched_metric() {
  Scheduler& scheduler = trainer_.lr_scheduler();
  const bool tracks_best = args_.load_best_model_at_end || args_.metric_for_best_model;
  if (!tracks_best && !scheduler.needs_metric()) {
    return;
  }
  if (const std::optional<MetricReading> reading = trainer_.watched_metric(progress().latest.metrics)) {
    scheduler.observe(*reading);
    if (tracks_best) {
      state_.best_metric_name = reading->name;
      consider_for_best(core_, *reading);
    }
  }
}

}  // namespace stoker
