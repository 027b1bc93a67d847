// A run's steps and epochs.

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/rethrow.h"
#include "train/carried_state.h"
#include "train/placement.h"
#include "train/run_impl.h"

namespace stoker {

/// Long enough for optimizers that take turns.
constexpr int64_t kStepsBeforeIdleWarning = 100;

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
    CarriedState(trainer_.model()).clear();
    core_.notify(&Callback::on_epoch_begin);
    agree_on_requests();
  }
}

BatchReader TrainingRun::Impl::open_epoch(DataLoader& loader, bool is_shared_out) {
  begin_epoch();
  RunProgress& place = progress();
  const int64_t epoch = place.past_epochs + place.epochs_done;
  const at::Device device = device_of(trainer_.model());
  if (place.batches_in_epoch == 0) {
    place.rng_at_epoch_start = args_.manage_global_rng ? capture_global_rng(device) : TensorDict();
    if (is_shared_out) {
      place.rng_at_epoch_start = core_.global_rng_of_main();
    }
    if (!is_shared_out || core_.ranks.is_main()) {
      return loader.open(epoch);
    }
  }
  const ScopeExit rng = core_.shield_global_rng();
  restore_global_rng(args_.manage_global_rng ? place.rng_at_epoch_start : TensorDict(), device);
  return loader.open_at(epoch, place.batches_in_epoch);
}

void TrainingRun::Impl::open_window(int64_t size) {
  progress().in_step = true;
  core_.optimization.apply_schedule();
  if (state_.max_steps > 0 && state_.global_step == state_.max_steps && trainer_.lr_scheduler().factor() == 0) {
    core_.logger.warn(
        fmt::format("the run goes on beyond its {} steps, where the schedule's rate is 0; heed should_stop, or set "
                    "lr_scheduler_type to constant",
                    state_.max_steps));
  }
  core_.notify(&Callback::on_step_begin);
  window_->open(size);
}

StepOutput TrainingRun::Impl::step_without_batch() {
  begin_epoch();
  open_window(1);
  StepOutput result = finish_window();
  end_epoch_if_over();
  return result;
}

std::optional<StepOutput> TrainingRun::Impl::step(const Batch& batch, int64_t window_size) {
  begin_epoch();
  try {
    enter_training_mode();  // The host may have served from the model since the last step.
    if (!window_->is_open()) {
      open_window(window_size);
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
  StepOutput result = finish_window();
  end_epoch_if_over();
  return result;
}

void TrainingRun::Impl::drop_window() {
  progress().in_step = false;
  window_->discard();
}

void TrainingRun::Impl::update_weights() {
  const PhaseScope phase(core_.step_times, StepPhase::Optimizer);
  try {
    window_->average_gradients();
    core_.notify(&Callback::on_pre_optimizer_step);
    if (window_->may_be_fit_for_update()) {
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

bool TrainingRun::Impl::update_scaler() const {
  GradScaler* scaler = core_.config.grad_scaler.get();
  if (scaler == nullptr || state_.last_step.outcome() == StepOutcome::Empty) {
    return true;
  }
  const bool was_skipped = state_.last_step.outcome() != StepOutcome::Updated;
  if (was_skipped) {
    scaler->report_overflow();
  }
  scaler->update();
  return !was_skipped;
}

StepOutput TrainingRun::Impl::finish_window() {
  update_weights();
  RunProgress& place = progress();
  const std::shared_ptr<StepRecord> record = window_->record();
  const std::vector<double> rates = trainer_.optimizer().learning_rates();
  StepOutput result(record, rates.empty() ? std::nullopt : std::optional(rates.front()));
  state_.last_step = result;
  place.batches_in_epoch += window_->num_batches();
  place.epoch_end_reported = false;
  window_->close();
  if (replicas_) {
    replicas_->end_window();
  }
  const bool moves_schedule = update_scaler();
  core_.notify(&Callback::on_optimizer_step);

  if (moves_schedule) {
    trainer_.lr_scheduler().step();
  }
  ++state_.global_step;
  times_.count_step();
  place.in_step = false;
  if (const std::optional<int64_t> batches = place.epoch_size.batches) {
    state_.epoch = static_cast<double>(place.epochs_done) +
                   (static_cast<double>(place.batches_in_epoch) / static_cast<double>(*batches));
  }
  steps_.add(record);
  if (!window_->is_decided_on_device()) {
    steps_.count_all();
  }
  if (state_.global_step == kStepsBeforeIdleWarning) {
    window_->warn_of_idle_optimizers();
  }
  plan_->after_step(state_, core_.control);
  core_.notify(&Callback::on_step_end);
  agree_on_requests();
  notice_interruption();
  act_on_requests();
  return result;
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
  agree_on_requests();
  act_on_requests();
}

void TrainingRun::Impl::report_epoch_end() {
  if (progress().in_epoch && !std::exchange(progress().epoch_end_reported, true)) {
    steps_.count_all();
    trainer_.training_epoch_end(progress().tally.epoch_losses());
    plan_->after_epoch(state_, core_.control);
    core_.notify(&Callback::on_epoch_end);
  }
}

}  // namespace stoker
