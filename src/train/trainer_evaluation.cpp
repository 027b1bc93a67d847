#include <algorithm>
#include <utility>

#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "eval/evaluator.h"
#include "optim/gradients.h"
#include "runtime/stopwatch.h"
#include "train/callbacks/attention_recorder.h"
#include "train/model_call.h"
#include "train/parallel/same_data.h"
#include "train/placement.h"
#include "train/trainer_core.h"

namespace stoker {
namespace {

template <class Loop>
PredictionOutput run_timed(const TrainerCore& core, const std::shared_ptr<DataLoader>& loader,
                           const EvaluationPass& pass, Loop loop) {
  if (!loader) {
    throw DataError(fmt::format("the loader for '{}' is null", pass.metric_key_prefix));
  }
  const std::shared_ptr<DataLoader> own = core.own_share(loader);
  if (own != loader) {
    restore_global_rng(core.global_rng_of_main(), at::kCPU);
  }
  const std::unique_ptr<MemoryWatch> memory = core.watch_memory();
  const Stopwatch clock;
  PredictionOutput output = loop(*own, pass);
  if (memory) {
    output.metrics.merge(memory->report(pass.metric_key_prefix));
  }
  output.metrics.merge(speed_metrics(pass.metric_key_prefix, clock.seconds(), output.num_samples, output.num_batches));
  return output;
}

void require_same_evaluation_data(const TrainerCore& core, const DataSource& set) {
  require_same_data(core.ranks, set, {{"per_device_eval_batch_size", core.config.args.per_device_eval_batch_size}});
}

void widen(ModelOutput& output) {
  output.predictions = widened(output.predictions);
  for (const auto& [name, extra] : TensorDict(output.extras)) {
    output.extras.set(name, widened(extra));
  }
}

}  // namespace

Metrics Trainer::evaluate(const DataSource& dataset, const EvaluateOptions& options) {
  const CallScope call = impl_->enter_call();
  const ScopeExit rng = impl_->shield_global_rng();
  const std::string prefix = options.metric_key_prefix.value_or("eval");
  Metrics metrics;
  const auto score = [&](const DataSource& set, std::string set_prefix) {
    require_same_evaluation_data(*impl_, set);
    const EvaluationPass pass{.metric_key_prefix = std::move(set_prefix), .ignore_keys = options.ignore_keys};
    metrics.merge(
        run_timed(*impl_, get_eval_dataloader(set), pass, std::bind_front(&Trainer::evaluation_loop, this)).metrics);
  };
  if (dataset) {
    score(dataset, prefix);
  } else {
    if (config().eval_dataset || config().eval_datasets.empty()) {
      score(config().eval_dataset, prefix);
    }
    for (const auto& [name, set] : config().eval_datasets) {
      score(set, prefix.empty() ? name : fmt::format("{}_{}", prefix, name));
    }
  }
  log(metrics);
  impl_->notify(&Callback::on_evaluate, metrics);
  return metrics;
}

PredictionOutput Trainer::predict(const DataSource& dataset, const EvaluateOptions& options) {
  const CallScope call = impl_->enter_call();
  const ScopeExit rng = impl_->shield_global_rng();
  const EvaluationPass pass{.metric_key_prefix = options.metric_key_prefix.value_or("test"),
                            .ignore_keys = options.ignore_keys,
                            .is_prediction = true};
  require_same_evaluation_data(*impl_, dataset);
  PredictionOutput output =
      run_timed(*impl_, get_test_dataloader(dataset), pass, std::bind_front(&Trainer::evaluation_loop, this));
  impl_->notify(&Callback::on_predict, output.metrics);
  return output;
}

ModelOutput Trainer::prediction_step(const Batch& batch, const EvaluationPass& pass) {
  const bool has_labels =
      std::ranges::any_of(args().label_names, [&](const auto& name) { return batch.contains(name); });
  return pass.is_prediction && !has_labels ? model().forward(batch) : compute_loss(batch);
}

PredictionOutput Trainer::evaluation_loop(DataLoader& loader, const EvaluationPass& pass) {
  const ScopeExit mode = evaluation_mode_scope(model());
  const at::Device device = device_of(model());
  Evaluator evaluator({.metrics = config().metrics,
                       .compute_metrics = config().compute_metrics,
                       .label_names = args().label_names,
                       .ignore_keys = pass.ignore_keys,
                       .is_prediction = pass.is_prediction,
                       .ranks = impl_->ranks});
  const std::optional<int64_t> num_batches = loader.num_batches();
  const BatchReader next = loader.open(0);
  const std::optional<at::ScalarType> precision = mixed_precision(args());
  for (int64_t batches_done = 0; batches_done != num_batches;) {
    const std::optional<Batch> read = next();
    if (!read) {
      break;
    }
    const Batch batch = upload(*read, device, args().dataloader_pin_memory);
    ModelOutput output = call_model("evaluation", batch, [&](const Batch& given) {
      const c10::AutoGradMode gradients(args().eval_with_gradients);
      const AutocastScope autocast(device.type(), precision);
      const auto step = [&] { return prediction_step(given, pass); };
      return batches_done > 0
                 ? step()
                 : run_watching_attention({impl_->context(), impl_->callbacks, given, pass.metric_key_prefix}, step);
    });
    if (precision) {
      widen(output);
    }
    evaluator.add(output, batch);
    impl_->notify(&Callback::on_prediction_step, PredictionStep{.batch = batch,
                                                                .output = output,
                                                                .metric_key_prefix = pass.metric_key_prefix,
                                                                .batches_done = ++batches_done,
                                                                .num_batches = num_batches});
  }
  evaluator.join_other_ranks();
  if (evaluator.num_batches() == 0 && !pass.is_prediction) {
    throw DataError(fmt::format("the evaluation data for '{}' is empty", pass.metric_key_prefix));
  }
  return evaluator.finish(pass.metric_key_prefix);
}

}  // namespace stoker
