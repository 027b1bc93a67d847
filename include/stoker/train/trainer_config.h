#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <stoker/core/model.h>
#include <stoker/core/training_arguments.h>
#include <stoker/data/data_source.h>
#include <stoker/eval/metric.h>
#include <stoker/eval/prediction.h>
#include <stoker/optim/grad_scaler.h>
#include <stoker/optim/optimizer.h>
#include <stoker/optim/scheduler.h>
#include <stoker/train/callback.h>

namespace stoker {

struct ModelCallbackContext {
  Model& model;
  const DataSource& train_dataset;
  const TrainingArguments& args;
  const Logger& logger;
};

using ModelCallback = std::function<void(const ModelCallbackContext& context)>;

/// What a Trainer is made of. Only `model` is required.
struct TrainerConfig {
  std::shared_ptr<Model> model{};
  TrainingArguments args{};
  DataSource train_dataset{};
  DataSource eval_dataset{};
  /// Each is reported as `eval_<name>_<metric>`.
  std::map<std::string, DataSource> eval_datasets{};
  /// What `predict` reads where it is given no data.
  DataSource test_dataset{};
  /// Unset stacks the samples.
  Collator data_collator{};
  /// For evaluation and prediction. Unset uses `data_collator`.
  Collator eval_data_collator{};
  std::vector<std::shared_ptr<Metric>> metrics{};
  ComputeMetrics compute_metrics{};
  /// In place of the one that `args` describe. It keeps its own rate and decay. One that makes its state when it is
  /// built, as LibTorch's Adagrad does, needs the model on its device by then; see `select_device`.
  std::shared_ptr<Optimizer> optimizer{};
  /// In place of the one that `args` describe.
  std::shared_ptr<Scheduler> lr_scheduler{};
  /// In place of the one that `fp16` brings.
  std::shared_ptr<GradScaler> grad_scaler{};
  std::vector<std::shared_ptr<Callback>> callbacks{};
  /// Runs before the optimizer is built, so it may replace or freeze layers.
  ModelCallback pre_train_callback{};
  /// Runs after the best model is loaded, and before the final weights are written.
  ModelCallback post_train_callback{};
  /// Unset uses the spdlog logger named "stoker" if there is one, or else standard error.
  std::shared_ptr<spdlog::logger> logger{};
  /// Facts of your own that a resumed run must share with the saved one, such as a dropout rate or a data version.
  JsonObject resume_settings{};
};

}  // namespace stoker
