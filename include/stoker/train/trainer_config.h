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

/// Holds the parts of a Trainer. Only `model` is required.
struct TrainerConfig {
  std::shared_ptr<Model> model{};
  TrainingArguments args{};
  DataSource train_dataset{};
  DataSource eval_dataset{};
  /// Each is reported as `eval_<name>_<metric>`.
  std::map<std::string, DataSource> eval_datasets{};
  /// `predict` reads this when it is given no data.
  DataSource test_dataset{};
  /// The default collator stacks the samples.
  Collator data_collator{};
  /// Collates for evaluation and prediction. The default is `data_collator`, unless that is `training_only`.
  Collator eval_data_collator{};
  std::vector<std::shared_ptr<Metric>> metrics{};
  ComputeMetrics compute_metrics{};
  /// Replaces the optimizer that `args` describe, and keeps its own learning rate and weight decay. One that creates
  /// its state when it is built, as LibTorch's Adagrad does, needs the model on its device by then; see
  /// `select_device`.
  std::shared_ptr<Optimizer> optimizer{};
  /// Replaces the scheduler that `args` describe.
  std::shared_ptr<Scheduler> lr_scheduler{};
  /// Replaces the AMP gradient scaler that `fp16` creates.
  std::shared_ptr<GradScaler> grad_scaler{};
  std::vector<std::shared_ptr<Callback>> callbacks{};
  /// Runs before the optimizer is built, so it may replace or freeze layers.
  ModelCallback pre_train_callback{};
  /// Runs after the best model is loaded, and before the final weights are written.
  ModelCallback post_train_callback{};
  /// Defaults to the spdlog logger named "stoker" if there is one, or else to standard error.
  std::shared_ptr<spdlog::logger> logger{};
  /// Holds your own settings that a resumed run must share with the saved one, such as dropout or a data version.
  JsonObject resume_settings{};
};

}  // namespace stoker
