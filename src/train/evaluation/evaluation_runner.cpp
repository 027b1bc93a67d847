#include "train/evaluation/evaluation_runner.h"

#include <algorithm>
#include <utility>

#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json/json_values.h"
#include "core/messages/range.h"
#include "eval/evaluator.h"
#include "kernels/cuda/scope.h"
#include "kernels/substitution.h"
#include "kernels/weight_casts.h"
#include "nn/state/carried_state.h"
#include "optim/gradients.h"
#include "runtime/device/transfer.h"
#include "runtime/stopwatch.h"
#include "train/dataloaders.h"
#include "train/evaluation/logged_predictions.h"
#include "train/parallel/same_data.h"
#include "train/step/model_errors.h"
#include "train/trackers/report.h"

namespace stoker {
namespace {

/// It ends an evaluation that gives way to a request to stop. It is no `std::exception`, so that a subclass's handler
/// lets it pass.
struct EvaluationStopped {};

/// Returns nothing where the loader does not know its length.
std::optional<int64_t> batches_in_pass(const DataLoader& loader, const EvaluationPass& pass) {
  const int64_t limit = pass.max_batches ? Range::at_least(0).check("max_batches", *pass.max_batches) : INT64_MAX;
  const std::optional<int64_t> all = loader.num_batches();
  return all ? std::optional(std::min(*all, limit)) : std::nullopt;
}

void widen(ModelOutput& output) {
  output.predictions = widened(output.predictions);
  for (const auto& [name, extra] : TensorDict(output.extras)) {
    output.extras.set(name, widened(extra));
  }
}

}  // namespace

Metrics EvaluationRunner::evaluate(const DataSource& dataset, const EvaluateOptions& options) {
  const PhaseScope phase(*times_, StepPhase::Untimed);
  const ScopeExit rng = context_->preserve_global_rng();
  const TrainerConfig& config = context_->config();
  const std::string prefix = options.metric_key_prefix.value_or("eval");
  Metrics metrics;
  const auto score_loader = [&](const std::shared_ptr<DataLoader>& loader, std::string set_prefix) {
    const EvaluationPass pass{
        .metric_key_prefix = std::move(set_prefix),
        .ignore_keys = options.ignore_keys,
        .max_batches = context_->kind() == RunKind::DryRun ? std::optional(kDryRunBatches) : std::nullopt};
    metrics.merge(run_pass(loader, pass).metrics);
  };
  const auto score = [&](const DataSource& set, std::string set_prefix) {
    require_same_on_all_ranks(set);
    score_loader(trainer_->get_eval_dataloader(set), std::move(set_prefix));
  };

  if (dataset) {
    score(dataset, prefix);
  } else {
    if (config.eval_dataset || config.eval_datasets.empty()) {
      score(config.eval_dataset, prefix);
    }
    for (const auto& [name, set] : config.eval_datasets) {
      score(set, prefix.empty() ? name : fmt::format("{}_{}", prefix, name));
    }
  }
  if (config.args.eval_steps_on_train_set > 0 && (train_sample_ || config.train_dataset)) {
    score_loader(train_sample_ ? train_sample_ : read_train_sample(trainer_->get_train_dataloader(), *context_),
                 "train_set");
  } else if (config.args.eval_steps_on_train_set > 0) {
    context_->logger().warn("eval_steps_on_train_set is set, but there is no train_dataset to score");
  }
  has_logged_ = true;
  trainer_->log(metrics);
  callbacks_->notify(&Callback::on_evaluate, metrics);
  return metrics;
}

PredictionOutput EvaluationRunner::predict(const DataSource& dataset, const EvaluateOptions& options) {
  const PhaseScope phase(*times_, StepPhase::Untimed);
  const ScopeExit rng = context_->preserve_global_rng();
  const EvaluationPass pass{.metric_key_prefix = options.metric_key_prefix.value_or("test"),
                            .ignore_keys = options.ignore_keys,
                            .is_prediction = true};
  const DataSource& set = dataset ? dataset : context_->config().test_dataset;
  require_same_on_all_ranks(set);
  PredictionOutput output = run_pass(trainer_->get_test_dataloader(set), pass);
  callbacks_->notify(&Callback::on_predict, output.metrics);
  return output;
}

std::optional<Metrics> EvaluationRunner::evaluate_unless_stopped(const std::vector<std::string>& ignore_keys,
                                                                 std::function<void()> on_stop) {
  const ScopeExit rng =
      context_->preserve_global_rng();  // This covers what a subclass adds around the base's `evaluate`.
  on_stop_ = std::move(on_stop);
  has_logged_ = was_stopped_ = false;
  const ScopeExit end([this] { on_stop_ = nullptr; });
  Metrics own;
  try {
    own = trainer_->evaluate({}, {.ignore_keys = ignore_keys});
  } catch (const EvaluationStopped&) {
    return std::nullopt;
  }
  if (was_stopped_) {  // A subclass has swallowed the exception.
    return std::nullopt;
  }
  // These steer the scheduler and the choice of the best model, so even a user's random metric must be the same for
  // all.
  const auto as_json = [&] { return JsonObject::from_json(metrics_to_json(own)); };
  return metrics_from_json(context_->ranks().ask_main("sharing an evaluation's result", as_json).json());
}

ScopeExit EvaluationRunner::hold_train_sample(const std::shared_ptr<DataLoader>& loader) {
  if (context_->args().eval_steps_on_train_set > 0) {
    train_sample_ = read_train_sample(loader, *context_);
  }
  return ScopeExit([this] { train_sample_ = nullptr; });
}

void EvaluationRunner::require_same_on_all_ranks(const DataSource& dataset) const {
  require_same_data(context_->ranks(), dataset,
                    {{"per_device_eval_batch_size", context_->args().per_device_eval_batch_size}});
}

/// The next pass resets the metric, so the report cannot wait for `on_evaluate`.
void EvaluationRunner::report_confusions(const std::string& split) const {
  for (const std::shared_ptr<Metric>& metric : context_->config().metrics) {
    const auto* matrix = dynamic_cast<const ConfusionMatrix*>(metric.get());
    for (const std::shared_ptr<Callback>& callback : *callbacks_->all()) {
      if (auto* report = dynamic_cast<ReportTracker*>(callback.get()); report != nullptr && matrix != nullptr) {
        report->show_confusions(*matrix, split, trainer_->state().logged_step());
      }
    }
  }
}

PredictionOutput EvaluationRunner::run_pass(const std::shared_ptr<DataLoader>& loader, const EvaluationPass& pass) {
  if (!loader) {
    throw DataError(fmt::format("the loader for '{}' is null", pass.metric_key_prefix));
  }
  const RankLoader own(loader, *context_);
  if (own.is_sharded()) {
    restore_global_rng(own.shuffle_rng(), at::kCPU);
  }
  const std::unique_ptr<MemoryWatch> memory = context_->watch_memory();
  const Stopwatch clock;
  PredictionOutput output = trainer_->evaluation_loop(own.loader(), pass);
  report_confusions(pass.metric_key_prefix);
  if (memory) {
    output.metrics.merge(memory->report(pass.metric_key_prefix));
  }
  output.metrics.merge(speed_metrics(pass.metric_key_prefix, clock.seconds(), output.num_samples, output.num_batches));
  return output;
}

PredictionOutput EvaluationRunner::evaluation_loop(DataLoader& loader, const EvaluationPass& pass) {
  const TrainingArguments& args = context_->args();
  const ScopeExit mode = evaluation_mode_scope(context_->model());
  const ScopeExit statistics = statistics_.protect();
  // A pass that a callback's error cuts short is made again as a whole, so that error need not wait.
  const ScopeExit errors = callbacks_->throw_errors_at_once();
  const at::Device device = device_of(context_->model());
  const CarriedState carried(context_->model());
  const ScopeExit training_state = carried.set_aside();
  Evaluator evaluator({.args = &args,
                       .metrics = context_->config().metrics,
                       .compute_metrics = context_->config().compute_metrics,
                       .ignore_keys = pass.ignore_keys,
                       .is_prediction = pass.is_prediction,
                       .prediction_padding = pass.prediction_padding,
                       .ranks = context_->ranks()});

  WeightCasts casts(context_->model().named_parameters(), device.type(), mixed_precision(args),
                    WeightCasts::Keep::UntilPassEnds);
  const ScopeExit casting = casts.begin_pass();

  const std::optional<int64_t> num_batches = batches_in_pass(loader, pass);
  const BatchReader next = loader.open(0);
  const bool may_stop = on_stop_ && !has_logged_;
  bool stops = false;
  for (int64_t batches_done = 0; batches_done != num_batches && batches_done != pass.max_batches;) {
    stops = may_stop && stop_request_->is_set();
    const std::optional<Batch> read = stops ? std::nullopt : next();
    if (!read) {
      break;
    }
    const Batch batch = upload(*read, device, args.dataloader_pin_memory);
    ModelOutput output = run_batch(batch, pass, device, /*is_first=*/batches_done == 0);
    carried.detach();
    Metrics batch_metrics = evaluator.add(output, batch);
    const PredictionStep step{.batch = batch,
                              .output = output,
                              .metric_key_prefix = pass.metric_key_prefix,
                              .batches_done = ++batches_done,
                              .num_batches = num_batches};
    callbacks_->notify(&Callback::on_prediction_step, step);
    if (args.log_predictions && !args.prediction_loss_only) {
      callbacks_->notify(&Callback::on_log_predictions,
                         predictions_to_log(step, std::move(batch_metrics), args.predict_top_k));
    }
  }
  evaluator.join_other_ranks();
  if (may_stop && context_->ranks().maximum("ending an evaluation", stops ? 1 : 0) > 0) {
    was_stopped_ = true;
    on_stop_();
    throw EvaluationStopped();
  }
  if (evaluator.num_batches() == 0 && !pass.is_prediction) {
    throw DataError(fmt::format("the evaluation data for '{}' is empty", pass.metric_key_prefix));
  }
  return evaluator.finish(pass.metric_key_prefix);
}

ModelOutput EvaluationRunner::run_batch(const Batch& batch, const EvaluationPass& pass, at::Device device,
                                        bool is_first) {
  const std::optional<at::ScalarType> precision = mixed_precision(context_->args());
  ModelOutput output;
  try {
    const c10::AutoGradMode gradients(context_->args().eval_with_gradients);
    const AutocastScope autocast(device.type(), precision);
    const fused::CudaKernelsScope cuda_kernels(context_->args().use_cuda_kernels);
    const fused::SubstitutionScope substitution(context_->args().use_fused_kernels && device.is_cpu());
    const auto step = [&] { return trainer_->prediction_step(batch, pass); };
    output = is_first ? callbacks_->observe(batch, pass.metric_key_prefix, step) : step();
  } catch (...) {
    rethrow_model_error(Activity::Evaluation, batch, context_->args());
  }
  if (precision) {
    widen(output);
  }
  return output;
}

}  // namespace stoker
