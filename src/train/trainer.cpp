#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>
#include <stoker/optim/optimizer_registry.h>
#include <stoker/train/dry_run.h>
#include <stoker/train/learning_rate_finder.h>
#include <stoker/train/trainer.h>

#include "io/charts/picture.h"
#include "nn/wrappers/second_base.h"
#include "train/checks/optimizer_advice.h"
#include "train/checks/seq2seq_check.h"
#include "train/loop.h"
#include "train/step/label_smoothing.h"
#include "train/step/learning_rate_groups.h"

namespace stoker {
namespace {

Step& step_under_way(const TrainerParts& parts, const char* caller) {
  if (parts.loop == nullptr || parts.loop->step() == nullptr) {
    throw ArgumentError(fmt::format("{} can only be called during a training step", caller));
  }
  return *parts.loop->step();
}

}  // namespace

Trainer::Trainer(TrainerConfig config) : impl_(std::make_unique<Impl>(*this, std::move(config))) {
  impl_->callbacks.notify(&Callback::on_init_end);
}

Trainer::~Trainer() {
  // A run cleans up now, while there is something to clean, and is then an empty handle.
  if (const std::shared_ptr<TrainingRun::Impl> run = impl_->pushed_run.lock()) {
    run->loop.reset();
  }
}

// ---- Training

TrainOutput Trainer::train(const TrainOptions& options) {
  if (args().dry_run) {
    dry_run(*this);
  }
  if (args().find_learning_rate) {
    find_learning_rate(*this);
  }
  if (args().dry_run || args().find_learning_rate) {
    return {.training_loss = NAN, .interrupted = true};
  }
  const CallScope call = impl_->context.enter_call();
  Loop loop(*this, *impl_);
  return loop.noting_failure([&] { return loop.train(options); });
}

TrainingRun Trainer::begin(const RunOptions& options) {
  if (args().dry_run || args().find_learning_rate) {
    throw ArgumentError("dry_run and find_learning_rate are for train(), not for a run whose batches the host pushes");
  }
  const CallScope call = impl_->context.enter_call();
  auto run = std::make_shared<TrainingRun::Impl>(TrainingRun::Impl{*impl_, std::make_unique<Loop>(*this, *impl_)});
  impl_->pushed_run = run;
  run->loop->noting_failure([&] { run->loop->begin_run(options.train, {.batches = options.batches_per_epoch}); });
  return TrainingRun(std::move(run));
}

ModelOutput Trainer::training_step(const Batch& batch) {
  ModelOutput output = compute_loss(batch);
  backward(output);
  return output;
}

ModelOutput Trainer::compute_loss(const Batch& batch) {
  refuse_unused_generation(*this);
  impl_->unused_arguments.readers().label_smoothing = true;
  return args().label_smoothing_factor > 0 ? forward_with_label_smoothing(model(), batch, args())
                                           : model().forward(batch);
}

void Trainer::backward(const ModelOutput& output, const BackwardOptions& options) {
  step_under_way(*impl_, "backward").backward(output, options);
}

void Trainer::optimizer_step(const Closure& closure) {
  for (const NamedOptimizer& named : optimizers()) {
    apply_update(named.name, closure);
  }
}

void Trainer::apply_update(std::string_view optimizer, const Closure& closure) {
  step_under_way(*impl_, "apply_update").apply_update(optimizer, closure);
}

bool Trainer::is_last_micro_batch() const {
  return step_under_way(*impl_, "is_last_micro_batch").is_last_micro_batch();
}

bool Trainer::is_fit_for_update() const {
  return step_under_way(*impl_, "is_fit_for_update").is_fit_for_update();
}

void Trainer::training_epoch_end(const EpochLosses& /*losses*/) {}

void Trainer::request_stop() noexcept {
  impl_->stop_request.set();
}

// ---- Optimizers and the scheduler

std::vector<NamedOptimizer> Trainer::create_optimizer() {
  std::shared_ptr<Optimizer> optimizer = config().optimizer;
  if (!optimizer) {
    const std::vector<ParameterGroup> groups = parameter_groups(model());
    if (std::ranges::all_of(groups, [](const ParameterGroup& group) { return group.parameters.empty(); })) {
      throw ModelError("the model has no trainable parameter; register its layers, and leave some of them unfrozen");
    }
    optimizer = make_optimizer(groups);
  }
  return {{.name = "optimizer", .optimizer = std::move(optimizer)}};
}

std::shared_ptr<Optimizer> Trainer::make_optimizer(const std::vector<ParameterGroup>& groups) const {
  impl_->unused_arguments.readers().optimizer = true;
  std::shared_ptr<Optimizer> optimizer =
      get_optimizer(args().optim, with_learning_rates_by_name(groups, model(), args(), logger()),
                    {.learning_rate = args().learning_rate,
                     .weight_decay = args().weight_decay,
                     .adam_beta1 = args().adam_beta1,
                     .adam_beta2 = args().adam_beta2,
                     .adam_epsilon = args().adam_epsilon,
                     .model = &model()});
  advise_on_optimizer(*optimizer, config(), logger());
  return optimizer;
}

std::shared_ptr<Scheduler> Trainer::create_scheduler(const SchedulerOptions& options) {
  if (config().lr_scheduler) {
    return config().lr_scheduler;
  }
  impl_->unused_arguments.readers().scheduler = true;
  Spec spec = args().lr_scheduler_type;
  spec.options.update(args().lr_scheduler_kwargs);
  return get_scheduler(spec, options);
}

void Trainer::reset_lr_scheduler() {
  impl_->optimizers.reset_scheduler();
}

// ---- Data

std::shared_ptr<DataLoader> Trainer::get_train_dataloader() {
  impl_->unused_arguments.readers().train_loader = true;
  return make_train_loader(config(), impl_->context.ranks(), logger());
}

std::shared_ptr<DataLoader> Trainer::get_eval_dataloader(const DataSource& dataset) {
  if (!dataset) {
    throw ArgumentError("there is no data to evaluate; set eval_dataset, or set eval_strategy to no");
  }
  return make_eval_loader(dataset, config(), impl_->context.ranks(), logger());
}

std::shared_ptr<DataLoader> Trainer::get_test_dataloader(const DataSource& dataset) {
  if (!dataset) {
    throw ArgumentError("predict was given no data; pass it some, or set test_dataset");
  }
  return make_eval_loader(dataset, config(), impl_->context.ranks(), logger());
}

void Trainer::set_train_dataset(DataSource dataset) {
  if (impl_->loop != nullptr) {
    throw ArgumentError("the training data cannot be changed while a run is under way; set it between runs");
  }
  impl_->context.set_train_dataset(std::move(dataset));
}

// ---- Evaluation

Metrics Trainer::evaluate(const DataSource& dataset, const EvaluateOptions& options) {
  const CallScope call = impl_->context.enter_call();
  return impl_->evaluation.evaluate(dataset, options);
}

PredictionOutput Trainer::predict(const DataSource& dataset, const EvaluateOptions& options) {
  const CallScope call = impl_->context.enter_call();
  return impl_->evaluation.predict(dataset, options);
}

PredictionOutput Trainer::evaluation_loop(DataLoader& loader, const EvaluationPass& pass) {
  return impl_->evaluation.evaluation_loop(loader, pass);
}

ModelOutput Trainer::prediction_step(const Batch& batch, const EvaluationPass& pass) {
  refuse_unused_generation(*this);
  const bool has_labels =
      std::ranges::any_of(args().label_names, [&](const auto& name) { return batch.contains(name); });
  return pass.is_prediction && !has_labels ? model().forward(batch) : compute_loss(batch);
}

std::optional<MetricReading> Trainer::watched_metric(const Metrics& metrics) {
  return impl_->best_model.read(metrics);
}

// ---- Logging and callbacks

void Trainer::log(Metrics logs) {
  TrainerState& state = impl_->progress.state;
  logs["step"] = static_cast<double>(state.logged_step());
  logs["epoch"] = state.epoch;
  state.log_history.push_back(logs);
  if (std::ssize(state.log_history) > args().max_log_history.value_or(INT64_MAX)) {
    state.log_history.pop_front();
  }
  impl_->best_model.note_logged(logs);
  impl_->callbacks.notify(&Callback::on_log, logs);
}

void Trainer::log_text(std::string_view name, std::string_view text) {
  impl_->callbacks.notify(&Callback::on_log_text, name, text);
}

void Trainer::log_images(std::string_view name, std::vector<LoggedImage> images) {
  for (LoggedImage& image : images) {
    image.pixels = displayable_pixels(image.pixels);
  }
  impl_->callbacks.notify(&Callback::on_log_images, name, images);
}

void Trainer::add_callback(std::shared_ptr<Callback> callback) {
  impl_->callbacks.add(std::move(callback));
}

void Trainer::remove_callback(const std::shared_ptr<Callback>& callback) {
  impl_->callbacks.remove(callback);
}

// ---- Saving and loading

void Trainer::save_model(const std::filesystem::path& folder) {
  if (folder.empty() && args().output_dir.empty()) {
    throw ArgumentError("save_model needs a folder, since output_dir is empty");
  }
  if (!state().is_world_process_zero) {
    return;
  }
  impl_->finite_weights.check(model());
  const std::filesystem::path target = folder.empty() ? std::filesystem::path(args().output_dir) : folder;
  if (const auto* self_saving = find_second_base<SelfSaving>(model())) {
    self_saving->save_folder(target, {.logger = logger()});
  } else {
    save_weights(model(), target / "model.safetensors");
  }
}

void Trainer::save_metrics(const Metrics& metrics) {
  Results& results = impl_->results;
  if (impl_->progress.has_run) {
    results.write_trainer_state();
  } else {  // A Trainer that only evaluates adds to what the run that trained the model left.
    results.read();
  }
  results.add(metrics);
  results.write();
}

std::filesystem::path Trainer::save_checkpoint(const std::filesystem::path& path) {
  if (!impl_->progress.has_run || optimizers().empty()) {
    throw ArgumentError("there is no run to save yet; save_model writes the weights alone");
  }
  if (impl_->loop != nullptr && impl_->loop->is_mid_step()) {
    throw ArgumentError("save_checkpoint cannot save half a step; call it between steps, or set control.should_save");
  }
  const CallScope call = impl_->context.enter_call();
  return impl_->checkpointer.save_on_request(path);
}

void Trainer::register_state(const std::string& name, std::shared_ptr<Stateful> state) {
  impl_->named_state.register_state(name, std::move(state));
}

void Trainer::load_model_trainer_states_from_checkpoint(const std::filesystem::path& checkpoint) {
  if (impl_->loop != nullptr) {
    throw ArgumentError("a checkpoint cannot be loaded while a run is under way");
  }
  const CallScope call = impl_->context.enter_call();
  Progress& progress = impl_->progress;
  progress.keeps_global_rng |= load_weights_and_rng(checkpoint, impl_->context);
  impl_->optimizers.reset_optimizers();
  impl_->optimizers.reset_scheduler();
  progress.state.past_steps = impl_->checkpointer.continue_series_of(checkpoint).value_or(progress.state.past_steps);
}

// ---- Accessors

Model& Trainer::model() const {
  return impl_->context.model();
}

const TrainingArguments& Trainer::args() const {
  return impl_->context.args();
}

const TrainerState& Trainer::state() const {
  return impl_->progress.state;
}

const TrainerConfig& Trainer::config() const {
  return impl_->context.config();
}

const Logger& Trainer::logger() const {
  return impl_->context.logger();
}

at::Device Trainer::device() const {
  return impl_->context.device();
}

Optimizer& Trainer::optimizer(std::string_view name) const {
  return *optimizers()[impl_->optimizers.position_of(name)].optimizer;
}

const std::vector<NamedOptimizer>& Trainer::optimizers() const {
  return impl_->optimizers.optimizers();
}

Scheduler& Trainer::lr_scheduler() const {
  return impl_->optimizers.scheduler();
}

}  // namespace stoker
