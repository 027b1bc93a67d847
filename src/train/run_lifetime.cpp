// How a run begins and ends. run_steps.cpp has what happens in between.

#include <typeinfo>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>
#include <stoker/runtime/random.h>

#include "core/rethrow.h"
#include "io/file.h"
#include "train/run_impl.h"

namespace stoker {
namespace {

ScopeExit claim(bool& has_live_run) {
  if (std::exchange(has_live_run, true)) {
    throw ArgumentError("this Trainer already has a run under way; finish or destroy that one first");
  }
  return ScopeExit([&has_live_run] { has_live_run = false; });
}

}  // namespace

TrainingRun::Impl::Impl(Trainer& trainer)
    : trainer_(trainer),
      shared_(*trainer.impl_),
      args_(trainer.args()),
      state_(shared_.state),
      claim_(claim(shared_.has_live_run)),
      threads_(thread_count_scope(args_.num_threads)),
      was_in_training_mode_(trainer.model().is_training()),
      tally_(args_.max_log_history) {
  check_evaluation_is_possible();
  if (!args_.output_dir.empty()) {
    make_writable_folder(args_.output_dir);  // Now, and not after hours of training.
  }
  if (args_.manage_global_rng) {
    // A later run gets other numbers, or it would repeat the first one's dropout.
    const auto seed = static_cast<uint64_t>(args_.seed);
    set_seed(shared_.runs_begun == 0 ? seed : Rng(seed).fork(static_cast<uint64_t>(shared_.runs_begun))());
  }
  if (const ModelCallback& callback = shared_.config.pre_train_callback) {
    callback(trainer.model(), shared_.config.train_dataset);
  }
}

void TrainingRun::Impl::check_evaluation_is_possible() const {
  const bool evaluates = args_.eval_strategy != IntervalStrategy::No || args_.eval_on_start;
  const bool has_data = shared_.config.eval_dataset || !shared_.config.eval_datasets.empty();
  const bool may_bring_its_own = typeid(trainer_) != typeid(Trainer);
  if (evaluates && !has_data && !may_bring_its_own) {
    throw ArgumentError("eval_strategy or eval_on_start asks for evaluations, but there is no eval_dataset");
  }
}

void TrainingRun::Impl::start(const RunOptions& options) {
  options_ = options.train;
  plan_ = std::make_unique<RunPlan>(args_, options.batches_per_epoch);
  Optimization& optimization = shared_.optimization;
  optimization.prepare_optimizers(trainer_.model(), [this] { return trainer_.create_optimizer(); }, shared_.logger);
  if (args_.incremental_logging) {
    optimization.reset_scheduler();
  }
  const auto create_scheduler = [this] {
    SchedulerOptions run = plan_->scheduler_options();
    if (const std::vector<double> rates = trainer_.optimizer().learning_rates(); !rates.empty()) {
      run.learning_rate = rates.front();
    }
    return trainer_.create_scheduler(run);
  };
  optimization.prepare_scheduler(create_scheduler, shared_.logger);

  begin_state();
  window_ = std::make_unique<UpdateWindow>(trainer_.model(), optimization, args_,
                                           [this](const Batch& batch) { return trainer_.training_step(batch); });
  shared_.window = window_.get();
  if (!trainer_.model().is_training()) {
    trainer_.model().set_training(true);
  }
  shared_.notify(&Callback::on_train_begin);
  if (args_.eval_on_start) {
    evaluate();
  }
}

void TrainingRun::Impl::begin_state() {
  TrainerState fresh = plan_->initial_state();
  if (args_.incremental_logging) {
    fresh.past_steps = state_.logged_step();
  }
  if (args_.incremental_logging || shared_.runs_begun == 0) {  // A first run keeps a baseline evaluated before it.
    fresh.log_history = std::move(state_.log_history);
  }
  fresh.in_training = true;
  state_ = std::move(fresh);
  shared_.control = {};
  ++shared_.runs_begun;
}

TrainOutput TrainingRun::Impl::finish() {
  if (is_inside_window()) {
    finish_window();
  }
  close_epoch();
  if (state_.global_step > 0) {
    plan_->after_last_step(shared_.control);
    act_on_requests();
  }
  TrainOutput output = tally_.output(state_);
  trainer_.log(output.metrics);
  output.metrics.merge(settle_final_weights());
  shared_.results = output.metrics;
  if (!args_.output_dir.empty()) {
    trainer_.save_model(args_.output_dir);
    shared_.write_records();
  }
  shared_.notify(&Callback::on_train_end);
  return output;
}

/// Returns the evaluation of the weights that the run ends with, if there was one.
Metrics TrainingRun::Impl::settle_final_weights() {
  Metrics metrics = latest_.step == state_.global_step ? latest_.metrics : Metrics();
  if (!best_weights_.empty() && best_.step != state_.global_step) {
    shared_.logger.info(fmt::format("loading the best model, from step {}", best_.step));
    load_state_dict(trainer_.model(), best_weights_);
    metrics = best_.metrics;
  }
  if (const ModelCallback& callback = shared_.config.post_train_callback) {
    callback(trainer_.model(), shared_.config.train_dataset);
    metrics.clear();  // It may have changed the weights.
  }
  return metrics;
}

TrainingRun::Impl::~Impl() {
  if (!window_) {
    return;
  }
  shared_.window = nullptr;
  state_.in_training = false;
  try {
    const AutogradScope autograd;
    window_->discard();
    shared_.optimization.restore_base_rates();
    if (!was_in_training_mode_) {
      trainer_.model().set_training(false);
    }
  } catch (...) {
    shared_.logger.warn("cleaning up after the run failed: " + current_error_message());
  }
  shared_.notify(&Callback::on_cleanup);
}

}  // namespace stoker
