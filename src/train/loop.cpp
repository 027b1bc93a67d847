#include "train/loop.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "eval/evaluator.h"
#include "runtime/platform/paths.h"
#include "train/checks/data_checks.h"
#include "train/graphs/graph_executor.h"
#include "train/step/eager_executor.h"
#include "train/step/model_errors.h"

namespace stoker {
namespace {

/// It is long enough for optimizers that take turns.
constexpr int64_t kStepsBeforeIdleWarning = 100;

ScopeExit claim(TrainerParts& parts, Loop& loop) {
  parts.require_no_run();
  parts.loop = &loop;
  return ScopeExit([&parts] {
    parts.loop = nullptr;
    parts.stop_request.end_run(parts.progress.state.interrupted);
  });
}

bool is_wholly_in_evaluation_mode(const Model& model) {
  return !model.is_training() && std::ranges::count(model.modes(), true) == 0;
}

}  // namespace

Loop::Loop(Trainer& trainer, TrainerParts& parts)
    : trainer_(trainer),
      context_(parts.context),
      args_(parts.context.args()),
      progress_(parts.progress),
      state_(parts.progress.state),
      control_(parts.progress.control),
      callbacks_(parts.callbacks),
      optimizers_(parts.optimizers),
      splitter_(parts.splitter),
      metrics_(parts.metrics),
      times_(parts.step_times),
      evaluation_(parts.evaluation),
      best_model_(parts.best_model),
      checkpointer_(parts.checkpointer),
      results_(parts.results),
      unused_arguments_(parts.unused_arguments),
      stop_request_(parts.stop_request),
      claim_(claim(parts, *this)),
      setup_(trainer, parts),
      parallel_(setup_.parallel()),
      rescue_(parts.context, parts.named_state, parts.callbacks),
      profiler_(parts.context, parts.step_times) {
  setup_.prepare_model();
  freezing_ = std::make_unique<FreezeSchedule>(context_.model(), args_, context_.logger());
}

// ---- The run and its epochs

TrainOutput Loop::train(const TrainOptions& options) {
  const std::shared_ptr<DataLoader> loader = setup_.get_train_dataloader();
  const ScopeExit train_sample = evaluation_.hold_train_sample(loader);
  data_ = std::make_unique<RankLoader>(loader, context_);
  begin_run(options, data_->epoch_size());
  if (checkpointer_.is_open()) {
    rescue_.enable();
  }
  try {
    while (!should_stop() && train_epoch()) {
    }
  } catch (...) {
    rescue_last_step();
    throw;
  }
  return finish();
}

void Loop::begin_run(const TrainOptions& options, const EpochSize& epoch_size) {
  ignore_keys_for_eval_ = options.ignore_keys_for_eval;
  std::optional<Resume> resume = setup_.begin_run(options, epoch_size, /*is_pushed=*/!data_);
  intervals_ = &setup_.intervals();
  prepare_steps();
  was_in_evaluation_mode_ = is_wholly_in_evaluation_mode(context_.model());
  enter_training_mode();
  callbacks_.notify(&Callback::on_train_begin);
  if (resume) {
    if (progress_.in_epoch) {
      callbacks_.notify(&Callback::on_epoch_begin);
    }
    resume->restore_again();
  }
  optimizers_.trainable().begin_steps();
  if (args_.eval_on_start && !resume) {
    evaluate();
  }
  agree_on_requests();
  if (resume) {  // The saved run may have stopped before the log or evaluation of its last step.
    maybe_log_evaluate_save();
    end_epoch_if_over();
  }
  if (args_.log_step_times) {
    times_.enable();
  }
}

/// Trains until the epoch or the run ends. Returns false where the data has run dry.
bool Loop::train_epoch() {
  begin_epoch();
  rescue_.mark();  // Opening the loader may draw random numbers, and a resumed run opens it again.
  if (progress_.batches_in_epoch == 0) {
    progress_.rng_at_epoch_start = data_->shuffle_rng();
  }
  const int64_t epoch = progress_.epochs_done;
  const BatchReader next =
      data_->open(progress_.past_epochs + epoch, progress_.batches_in_epoch, progress_.rng_at_epoch_start);

  while (!should_stop() && progress_.epochs_done == epoch) {
    const int64_t wanted = next_step_size();
    const std::vector<Batch> batches = read_batches(next, wanted);
    if (state_.global_step == 0) {  // A model that cannot take the epoch's last batch should fail now, and not then.
      check_last_batch(context_, state_.max_steps, data_->loader(), batches,
                       [this](const Batch& batch) { trainer_.compute_loss(batch); });
    }
    const int64_t most = parallel_.most_batches(std::ssize(batches), wanted, progress_.epoch_size.is_exact);
    if (most > 0) {
      run_step(batches, std::ssize(batches));  // A rank that has run out of data still joins the update.
      end_epoch_if_over();
    } else if (state_.global_step == 0) {
      throw DataError(kNoBatches);
    } else if (progress_.batches_in_epoch == 0) {
      control_.stop_message = "the training data gave no more batches";
      context_.logger().warn(fmt::format("{}, so the run ends at step {}", control_.stop_message, state_.global_step));
      return false;
    }
    if (most < wanted) {
      end_epoch();
    }
  }
  return true;
}

void Loop::begin_epoch() {
  if (std::exchange(progress_.in_epoch, true)) {
    return;
  }
  control_.should_epoch_stop = false;
  progress_.epoch_end_reported = false;
  CarriedState(context_.model()).clear();
  callbacks_.defer_errors([this] { callbacks_.notify(&Callback::on_epoch_begin); });
  agree_on_requests();
}

int64_t Loop::next_step_size() const {
  const int64_t left = progress_.epoch_size.batches.value_or(INT64_MAX) - progress_.batches_in_epoch;
  return std::clamp<int64_t>(left, 1, args_.gradient_accumulation_steps);
}

std::vector<Batch> Loop::read_batches(const BatchReader& next, int64_t count) {
  if (progress_.batches_in_epoch > 0) {  // The mark for the first step was made before the loader was opened.
    rescue_.mark();
  }
  profiler_.begin_step(state_);
  std::vector<Batch> batches;
  for (const PhaseScope phase(times_, StepPhase::Data); std::ssize(batches) < count;) {
    std::optional<Batch> batch = next();
    if (!batch) {
      break;
    }
    batches.push_back(*std::move(batch));
  }
  return batches;
}

void Loop::end_epoch_if_over() {
  if (control_.should_epoch_stop || progress_.batches_in_epoch >= progress_.epoch_size.batches.value_or(INT64_MAX)) {
    end_epoch();
  }
}

void Loop::end_epoch() {
  flush_step();
  if (!progress_.in_epoch || state_.interrupted) {  // The resumed run will end it, with its evaluation.
    return;
  }
  rescue_.note_consistent();
  if (!progress_.epoch_size.batches) {
    state_.epoch = static_cast<double>(progress_.epochs_done + 1);
  }
  control_.should_training_stop |= intervals_->is_complete(state_, progress_.epochs_done + 1);
  report_epoch_end();
  progress_.in_epoch = false;
  ++progress_.epochs_done;
  progress_.batches_in_epoch = 0;
  metrics_.end_epoch();
  agree_on_requests();
  maybe_log_evaluate_save();
}

void Loop::report_epoch_end() {
  if (progress_.in_epoch && !progress_.epoch_end_reported) {
    metrics_.sync_and_flush();
    trainer_.training_epoch_end(metrics_.epoch_losses());
    progress_.epoch_end_reported = true;
    intervals_->after_epoch(state_, control_);
    callbacks_.defer_errors([this] { callbacks_.notify(&Callback::on_epoch_end); });
  }
}

// ---- One optimizer step

std::optional<StepOutput> Loop::run_step(std::span<const Batch> batches, int64_t step_size) {
  begin_epoch();  // An application that pushes batches need not call it.

  // 1. Begin the step, and accumulate gradients. An exception here undoes the step.
  try {
    if (!batches.empty()) {
      enter_training_mode();
    }
    if (!step_) {
      is_mid_step_ = true;
      profiler_.begin_step(state_);
      optimizers_.apply_schedule();
      optimizers_.warn_if_beyond_schedule(state_);
      freezing_->unfreeze_if_due(state_);
      callbacks_.notify(&Callback::on_step_begin);
      admit_unfrozen_parameters();
      rescue_.check_buffers();
      step_ = std::make_unique<Step>(step_size, Step::Parts{args_, context_.model(), optimizers_, parallel_, *executor_,
                                                            *rollback_, times_, context_.logger()});
    }
    for (const Batch& batch : batches) {
      step_->count_tokens(batch);
      executor_->forward_backward(*step_, batch);  // It calls Trainer::training_step, which accumulates gradients.
      if (!step_->is_full()) {
        callbacks_.notify(&Callback::on_substep_end);
        if (&batch == &batches.back()) {
          return std::nullopt;  // The application will push the rest.
        }
        enter_training_mode();
      }
    }
  } catch (...) {
    abandon_step();
    throw;
  }

  // 2. Average the gradients over all ranks, and update the weights.
  try {
    const PhaseScope phase(times_, StepPhase::Optimizer);
    step_->reduce_gradients();
    callbacks_.notify(&Callback::on_pre_optimizer_step);
    rescue_.on_failure_skip_save("the failure came between the update and the end of the step");
    if (step_->should_update()) {
      trainer_.optimizer_step([this] { return replay_step(); });
    }
  } catch (...) {
    abandon_step();
    rethrow_update_error(state_.global_step + 1);
  }
  const std::shared_ptr<StepRecord> record = step_->commit();
  StepOutput result(record, optimizers_.learning_rate());
  state_.last_step = result;
  std::string bad_data = locate_bad_data(result);
  progress_.batches_in_epoch += step_->num_batches();
  step_.reset();

  // 3. Count the step. The weights have moved, so this is done even where a callback throws.
  callbacks_.defer_errors([&] {
    const bool advances_schedule = optimizers_.update_grad_scaler(result);
    callbacks_.notify(&Callback::on_optimizer_step);
    if (advances_schedule) {
      optimizers_.advance_schedule();
    }
    count_step(record, std::move(bad_data));
    intervals_->after_step(state_, control_);
    callbacks_.notify(&Callback::on_step_end);
    rescue_.note_consistent();
  });
  profiler_.end_step(state_);

  // 4. Log, evaluate, save or stop, on all ranks together.
  agree_on_requests();
  notice_interruption();
  maybe_log_evaluate_save();
  return result;
}

std::optional<StepOutput> Loop::push(std::span<const Batch> batches, int64_t step_size) {
  return noting_failure([&] {
    // A rank that pushes again after an exception must not exchange more messages than the others.
    if (best_model_.watches_logs() && std::exchange(pushed_step_, state_.global_step) != state_.global_step) {
      agree_on_requests();
      maybe_log_evaluate_save();
    }
    return run_step(batches, step_size);
  });
}

/// Completes a step that the application has not pushed all the batches of.
void Loop::flush_step() {
  if (step_) {
    run_step({}, step_->size());
  }
}

void Loop::count_step(const std::shared_ptr<StepRecord>& record, std::string bad_data) {
  ++state_.global_step;
  is_mid_step_ = false;
  progress_.epoch_end_reported = false;
  times_.count_step();
  if (const std::optional<int64_t> batches = progress_.epoch_size.batches) {
    state_.epoch = static_cast<double>(progress_.epochs_done) +
                   (static_cast<double>(progress_.batches_in_epoch) / static_cast<double>(*batches));
  }
  metrics_.add(record, std::move(bad_data));
  if (!optimizers_.skips_on_device()) {
    metrics_.sync_and_flush();
  }
  if (state_.global_step == 1) {
    unused_arguments_.report_label_smoothing(args_, context_.logger());
  } else if (state_.global_step == kStepsBeforeIdleWarning) {
    optimizers_.warn_of_idle_optimizers(state_);
  }
}

/// Builds what depends on the model's trainable parameters.
void Loop::prepare_steps() {
  parallel_.set_optimizers(optimizers_.optimizers());
  optimizers_.prepare_steps(state_.resumed);
  rollback_ = std::make_unique<Rollback>(context_.model(), args_.manage_global_rng);
  auto eager = std::make_unique<EagerExecutor>(trainer_, splitter_, callbacks_, times_);
  executor_ = args_.cuda_graphs ? with_graphs(std::move(eager), trainer_, optimizers_, callbacks_) : std::move(eager);
}

void Loop::admit_unfrozen_parameters() {
  if (const TrainableSet& trainable = optimizers_.trainable(); trainable.has_newcomers()) {
    metrics_.sync_and_flush();  // The gradient scaler and the schedule must have heard of every step.
    context_.ranks().together("unfreezing parameters",
                              [&] { optimizers_.remake_optimizers(trainable.with_newcomers()); });
    prepare_steps();
    context_.logger().info(fmt::format("more parameters are trainable from step {} on", state_.global_step + 1));
  }
}

/// The application or a callback may have served from the model. A part that it froze, such as a batch norm, stays so.
void Loop::enter_training_mode() const {
  if (is_wholly_in_evaluation_mode(context_.model())) {
    context_.model().set_training(true);
  }
  freezing_->hold_statistics();
}

/// This is the closure that an optimizer such as L-BFGS calls.
at::Tensor Loop::replay_step() {
  if (!step_ || step_->is_in_micro_batch()) {
    throw ArgumentError("the step's closure can only be called from optimizer_step");
  }
  const AutogradScope autograd;
  executor_->replay(*step_);
  step_->reduce_gradients();
  return step_->closure_loss();
}

std::string Loop::locate_bad_data(const StepOutput& result) const {
  if (optimizers_.skips_on_device() ||
      result.outcome() != StepOutcome::NonFinite) {  // Reading the outcome would wait for the device.
    return "";
  }
  return locate_non_finite(step_->batches(), data_ ? &data_->loader() : nullptr, progress_.batches_in_epoch,
                           context_.ranks());
}

void Loop::abandon_step() {
  is_mid_step_ = false;
  step_.reset();
}

// ---- Logging, evaluating and saving

/// The ranks must have agreed on the flags. They agree again after each action, whose callbacks may ask for more.
void Loop::maybe_log_evaluate_save() {
  if (std::exchange(control_.should_log, false)) {
    callbacks_.defer_errors([this] { log(); });
    agree_on_requests();
  }
  follow_logged_metric();
  if (state_.interrupted) {  // An evaluation that is due stays so in the checkpoint that `finish` saves.
    return;
  }
  if (control_.should_evaluate && progress_.latest_evaluation.step != state_.global_step) {
    callbacks_.defer_errors([this] {
      if (std::optional<Metrics> metrics = evaluate()) {
        progress_.latest_evaluation = {.step = state_.global_step, .metrics = *std::move(metrics)};
        follow_watched_metric(progress_.latest_evaluation);
      }
    });
    agree_on_requests();
  }
  progress_.stop_reason = stop_reason(agreed_);
  if (state_.interrupted) {  // A request to stop has ended the evaluation early.
    return;
  }
  control_.should_evaluate = false;
  if (std::exchange(control_.should_save, false)) {
    checkpointer_.save_step();
    agree_on_requests();
  }
  if (agreed_.save_has_ended) {
    checkpointer_.wait();
    agree_on_requests();
  }
}

void Loop::log() {
  metrics_.sync_and_flush();
  if (metrics_.has_steps_to_log()) {
    Metrics entry = metrics_.take_log_entry();
    entry.merge(times_.take_log_entry());
    trainer_.log(std::move(entry));
  }
}

/// Returns nothing where the evaluation gave way to a request to stop.
std::optional<Metrics> Loop::evaluate() {
  metrics_.sync_and_flush();
  try {
    return evaluation_.evaluate_unless_stopped(ignore_keys_for_eval_, [this] { state_.interrupted = true; });
  } catch (...) {
    if (evaluation_.has_logged()) {
      rescue_.on_failure_skip_save("the callbacks had seen a part of the evaluation");
    }
    throw;
  }
}

void Loop::follow_logged_metric() {
  for (Metrics& logged : best_model_.take_logged()) {
    follow_watched_metric({.step = state_.global_step, .metrics = std::move(logged)});
  }
}

/// Hands an evaluation to a plateau scheduler and to the best-model tracker.
void Loop::follow_watched_metric(const EvaluationResult& result) {
  Scheduler& scheduler = optimizers_.scheduler();
  const std::optional<MetricReading> reading =
      best_model_.is_wanted() || scheduler.needs_metric() ? best_model_.read(result.metrics) : std::nullopt;
  if (!reading) {
    return;
  }
  scheduler.observe(*reading);
  if (!best_model_.is_wanted() || !best_model_.consider(*reading, result)) {
    return;
  }
  if (checkpointer_.has_saved_this_step()) {
    best_model_.note_checkpoint();
  } else if (checkpointer_.saves_regularly()) {
    control_.should_save = true;
  } else {
    best_model_.keep_weights_in_memory();
  }
}

// ---- Stopping
//
// A callback or the intervals end a run through `control_.should_training_stop`. A signal, `request_stop` or the time
// limit interrupts it instead, which leaves it resumable. A rank acts on either only once the ranks have agreed on it.

Requests Loop::own_requests() const {
  const bool is_out_of_time = args_.max_train_seconds && clock_.seconds() >= *args_.max_train_seconds;
  return {.control = control_,
          .interrupt = stop_request_.is_set() || is_out_of_time,
          .save_has_ended = checkpointer_.has_save_ended(),
          .has_failed = metrics_.has_failed()};
}

/// Turns on each flag in `control_` that any rank has set. Throws where too many steps in a row were not finite.
void Loop::agree_on_requests() {
  agreed_ = parallel_.agree(own_requests());
  control_ = agreed_.control;
  if (agreed_.has_failed) {
    metrics_.sync_and_flush();  // It throws, on every rank at the same step.
  }
}

/// A run that is at its end anyway ends as usual, even where it was asked to stop.
StopReason Loop::stop_reason(const Requests& requests) const {
  if (requests.control.should_training_stop) {
    return intervals_->is_complete(state_, progress_.epochs_done) ? StopReason::Completed : StopReason::Callback;
  }
  return state_.interrupted || requests.interrupt ? StopReason::Interrupted : StopReason::None;
}

/// This is called only where a step has ended, so that an epoch's end, once begun, is completed.
void Loop::notice_interruption() {
  state_.interrupted |= stop_reason(agreed_) == StopReason::Interrupted;
}

std::string Loop::stop_message() const {
  if (state_.interrupted) {
    const bool is_out_of_time = args_.max_train_seconds && clock_.seconds() >= *args_.max_train_seconds;
    return is_out_of_time ? "it reached max_train_seconds" : "a signal or request_stop asked it to stop";
  }
  if (!control_.stop_message.empty()) {
    return control_.stop_message;
  }
  if (intervals_->is_complete(state_, progress_.epochs_done)) {
    return args_.max_steps > 0 ? "it reached max_steps" : "it reached num_train_epochs";
  }
  return control_.should_training_stop ? "a callback stopped it" : "the application finished it";
}

bool Loop::should_stop() const {
  return stop_reason(parallel_.requests_in_force(own_requests(), agreed_)) != StopReason::None;
}

// ---- The end of the run

TrainOutput Loop::finish() {
  try {
    finish_last_step();
  } catch (...) {
    rescue_last_step();
    throw;
  }
  state_.stop_message = stop_message();
  profiler_.end_run(state_);
  if (state_.interrupted) {
    return finish_interrupted();
  }
  checkpointer_.wait();
  checkpointer_.require_lock();

  if (best_model_.watches_logs() && !state_.best_metric) {
    context_.logger().warn(
        fmt::format("metric_for_best_model is '{}', but nothing logged that, and eval_strategy is no",
                    args_.metric_for_best_model.value_or("")));
  }
  TrainOutput output = metrics_.output();
  output.metrics.merge(with_prefix("train", times_.of_run()));
  output.metrics.merge(setup_.take_memory_metrics());
  trainer_.log(output.metrics);

  // The output gets the evaluation of the weights that the run ends with, if there was one.
  const EvaluationResult& latest = progress_.latest_evaluation;
  Metrics final_evaluation = latest.step == state_.global_step ? latest.metrics : Metrics();
  if (std::optional<Metrics> best = best_model_.load()) {
    final_evaluation = *std::move(best);
    parallel_.broadcast_weights();
  }
  if (const ModelCallback& callback = context_.config().post_train_callback) {
    context_.call(callback);
    final_evaluation.clear();  // It may have changed the weights.
  }
  output.metrics.merge(final_evaluation);

  results_.set(output.metrics);
  if (checkpointer_.is_open()) {
    context_.ranks().on_main("writing the final model", [this] {
      trainer_.save_model(args_.output_dir);
      results_.write_trainer_state();
      results_.write();
    });
  }
  callbacks_.notify(&Callback::on_train_end);
  return output;
}

/// Ends the epoch that is under way, and evaluates and saves the last step.
void Loop::finish_last_step() {
  flush_step();
  optimizers_.leave_training();
  metrics_.sync_and_flush();
  optimizers_.warn_of_idle_optimizers(state_);
  agree_on_requests();
  notice_interruption();
  if (state_.interrupted) {
    return;
  }
  rescue_.note_consistent();
  report_epoch_end();
  agree_on_requests();
  maybe_log_evaluate_save();
  if (state_.global_step > 0 && !state_.interrupted) {
    intervals_->after_last_step(control_);
    maybe_log_evaluate_save();
  }
}

TrainOutput Loop::finish_interrupted() {
  std::string message = fmt::format("stopped at step {}", state_.global_step);
  if (checkpointer_.is_open() && state_.global_step > 0) {
    rescue_.rewind();  // The next epoch's loader may be open already.
    checkpointer_.save_on_interruption();
    results_.write_trainer_state();
    message += fmt::format("; resume from '{}'", to_utf8(checkpointer_.path_of_this_step()));
  }
  context_.logger().warn(message);
  callbacks_.notify(&Callback::on_train_end);
  return metrics_.output();
}

void Loop::rescue_last_step() {
  progress_.stop_reason = stop_reason(own_requests());
  rescue_.save_last_step(checkpointer_, state_.global_step);
}

Loop::~Loop() {
  state_.in_training = false;
  times_.reset();
  if (!executor_) {
    return;
  }
  abandon_step();
  try {
    metrics_.drop_queued_steps();
    optimizers_.end_run();
    if (was_in_evaluation_mode_) {
      context_.model().set_training(false);
    }
  } catch (...) {
    context_.logger().warn("cleaning up after the run failed: " + current_error_message());
  }
  callbacks_.notify(&Callback::on_cleanup);
}

}  // namespace stoker
