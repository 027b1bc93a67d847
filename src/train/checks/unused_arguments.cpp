#include "train/checks/unused_arguments.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/messages/text.h"
#include "kernels/cuda/scope.h"
#include "train/trackers/registry.h"

namespace stoker {
namespace {

constexpr const char* kAdamArguments = "adam_beta1 adam_beta2 adam_epsilon";
constexpr const char* kWarmupArguments = "warmup_steps warmup_ratio";
constexpr const char* kLoaderArguments =
    "per_device_train_batch_size train_sampling_strategy group_by_length length_column_name shuffle_buffer_size "
    "dataloader_drop_last dataloader_num_workers dataloader_prefetch_factor data_seed";

/// Where `holds`, the arguments in `names` have no effect.
struct UnusedRule {
  bool holds;
  const char* names;
  std::string reason;
  /// It is `Info` where the user has most likely meant it so, or where their own code may read the argument.
  LogLevel level = LogLevel::Warning;
};
using UnusedRules = std::vector<UnusedRule>;

using Run = UnusedArguments::Run;
using Readers = UnusedArguments::Readers;

UnusedRules optimizer_rules(const Run& run, const Readers& readers) {
  const TrainingArguments& args = run.context.args();
  const std::vector<NamedOptimizer>& optimizers = run.optimizers.optimizers();
  if (!readers.optimizer) {
    const bool has_learning_rate = std::ranges::any_of(optimizers, [&](const NamedOptimizer& named) {
      return std::ranges::count(named.optimizer->learning_rates(), args.learning_rate) > 0;
    });
    const std::string reason = run.context.config().optimizer ? "the config supplies an optimizer"
                                                              : "create_optimizer does not call make_optimizer";
    const LogLevel level = has_learning_rate && !run.context.config().optimizer ? LogLevel::Info : LogLevel::Warning;
    return {{!has_learning_rate, "learning_rate", reason, level},
            {true, "optim weight_decay learning_rates layerwise_lr_decay", reason, level},
            {true, kAdamArguments, reason, level}};
  }
  const std::string& name = args.optim.name;
  const JsonObject& options = args.optim.options;
  const std::string overridden = "an option of optim wins";
  return {{options.contains("lr"), "learning_rate", overridden},
          {options.contains("weight_decay"), "weight_decay", overridden},
          {std::ranges::count(split("sgd rmsprop adagrad lbfgs lion adafactor", " "), name) > 0, kAdamArguments,
           "optim is " + name},
          {options.contains("betas"), "adam_beta1 adam_beta2", overridden},
          {options.contains("eps"), "adam_epsilon", overridden},
          {name == "lbfgs" && args.max_grad_norm > 0, "max_grad_norm", "L-BFGS is never clipped"}};
}

UnusedRules schedule_rules(const Run& run, const Readers& readers) {
  const TrainingArguments& args = run.context.args();
  const std::string& name = args.lr_scheduler_type.name;
  const bool is_supplied = run.context.config().lr_scheduler != nullptr;
  const bool is_built_in = readers.scheduler;
  return {{is_supplied, "lr_scheduler_type lr_scheduler_kwargs warmup_steps warmup_ratio",
           "the config supplies an lr_scheduler"},
          {!is_built_in, "lr_scheduler_type lr_scheduler_kwargs", "create_scheduler is overridden"},
          {is_built_in && name == "constant", kWarmupArguments,
           "the constant schedule has no warm-up; constant_with_warmup has"},
          {is_built_in && name == "reduce_lr_on_plateau", kWarmupArguments, "reduce_lr_on_plateau has no warm-up"},
          {args.warmup_steps > 0, "warmup_ratio", "warmup_steps wins", LogLevel::Info},
          {args.max_steps > 0, "num_train_epochs", "max_steps wins", LogLevel::Info}};
}

UnusedRules data_rules(const Run& run, const Readers& readers) {
  const TrainerConfig& config = run.context.config();
  const TrainingArguments& args = config.args;
  std::vector<DataSource> others = {config.eval_dataset, config.test_dataset};
  for (const auto& [name, source] : config.eval_datasets) {
    others.push_back(source);
  }
  std::erase_if(others, std::logical_not());
  const bool are_batched =
      !others.empty() && std::ranges::all_of(others, [](const DataSource& each) { return each.loader() != nullptr; });
  const bool reads_files = config.train_dataset.files() ||
                           std::ranges::any_of(others, [](const DataSource& each) { return each.files() != nullptr; });
  return {
      {run.is_pushed, "per_device_train_batch_size", "the host pushes the batches", LogLevel::Info},
      {run.is_pushed, kLoaderArguments, "the host pushes the batches"},
      {config.train_dataset.loader() != nullptr, kLoaderArguments,
       "train_dataset is a loader, which makes its own batches"},
      {!readers.train_loader, kLoaderArguments, "get_train_dataloader is overridden, unless that reads them",
       LogLevel::Info},
      {are_batched, "per_device_eval_batch_size", "the evaluation data is a loader, which makes its own batches"},
      {config.train_dataset.dataset() != nullptr, "shuffle_buffer_size",
       "train_dataset is indexable, and needs no buffer"},
      {!args.group_by_length, "length_column_name", "group_by_length is off"},
      {args.dataloader_num_workers == 0 && !reads_files, "dataloader_prefetch_factor", "dataloader_num_workers is 0"},
      {!reads_files, "data_loader_engine", "no data is given as files"},
      {!reads_files, "max_sequence_length", "no data is given as files, unless the program reads it", LogLevel::Info}};
}

UnusedRules interval_rules(const Run& run) {
  const TrainingArguments& args = run.context.args();
  using enum IntervalStrategy;
  const std::string no_evaluations = "eval_strategy is no; set it to steps or epoch";
  const bool times_evaluations = args.eval_strategy == Steps && !args.eval_steps;
  return {
      {args.eval_strategy == No, "eval_steps eval_delay strict_metric_for_best_model", no_evaluations},
      {args.eval_strategy == No && !run.watches_logs, "metric_for_best_model greater_is_better", no_evaluations},
      {args.eval_strategy == Epoch, "eval_steps", "eval_strategy is epoch; set it to steps"},
      {args.save_strategy == Epoch, "save_steps", "save_strategy is epoch; set it to steps"},
      {args.save_strategy == No, "save_steps", "save_strategy is no", LogLevel::Info},
      {args.logging_strategy == Epoch && !times_evaluations, "logging_steps",
       "logging_strategy is epoch; set it to steps"},
      {args.logging_strategy == No && !times_evaluations, "logging_steps", "logging_strategy is no", LogLevel::Info}};
}

UnusedRules feature_rules(const Run& run) {
  const TrainingArguments& args = run.context.args();
  const bool is_real = run.context.kind() == RunKind::Real;
  const std::vector<std::string> trackers = tracker_names(args);
  const auto is_built_in = [](const std::string& name) { return name == "tensorboard" || name == "html"; };
  const std::vector<at::Tensor> parameters = run.context.config().model->named_parameters().tensors();
  const bool is_double =
      std::ranges::count(parameters, at::kDouble, &at::Tensor::scalar_type) == std::ssize(parameters);
  return {
      {args.output_dir.empty(),
       "save_steps save_total_limit save_only_model save_in_background overwrite_output_dir histogram_steps "
       "profile_steps",
       "output_dir is empty"},
      {args.output_dir.empty(), "save_strategy", "output_dir is empty", LogLevel::Info},
      {args.output_dir.empty() && std::ranges::all_of(trackers, is_built_in), "report_to", "output_dir is empty",
       LogLevel::Info},
      {std::ranges::count(trackers, "tensorboard") == 0, "histogram_steps", "report_to lacks tensorboard"},
      {args.freeze.empty() && args.freeze_except.empty(), "unfreeze_after_steps unfreeze_after_epochs",
       "neither freeze nor freeze_except is set"},
      {!run.records_attention, "attention_layers", "log_attention_maps is off"},
      {!args.push_to_hub && is_real, "hub_model_id hub_strategy hub_private_repo hub_revision hub_commit_message",
       "push_to_hub is off"},
      {args.prediction_loss_only,
       "predict_top_k log_predictions compute_metrics_each_n_steps eval_accumulation_steps predict_with_generate",
       "prediction_loss_only is on"},
      {run.context.config().metrics.empty(), "compute_metrics_each_n_steps", "the config has no streaming metrics"},
      {!run.is_seq2seq, "generation_max_length generation_num_beams", "this is no Seq2SeqTrainer"},
      {!args.predict_with_generate, "generation_max_length generation_num_beams", "predict_with_generate is off",
       LogLevel::Info},
      {is_double, "bf16 fp16", "the model is float64, which autocast leaves alone"},
      {!run.context.device().is_cuda(), "tf32 cudnn_benchmark use_cuda_kernels", "the device is not CUDA",
       LogLevel::Info},
      // The step's executor gives the warning, and this marks the argument in the report.
      {run.context.device().is_cpu() || run.context.device().is_mps(), "cuda_graphs", "the device is not CUDA",
       LogLevel::Debug},
      {!fused::has_cuda_kernels(run.context.device()), "use_cuda_kernels", "Stoker was built without the CUDA toolkit"},
      {args.full_determinism && args.cudnn_benchmark == true, "cudnn_benchmark", "full_determinism is on"},
      {run.context.ranks().is_alone(), "ddp_timeout ddp_bucket_cap_mb ddp_broadcast_buffers shard_optimizer_state",
       "there is one rank", LogLevel::Info}};
}

/// The config's other members can be passed over too.
void warn_of_unused_members(const Run& run) {
  const TrainerConfig& config = run.context.config();
  if (config.optimizer &&
      std::ranges::count(run.optimizers.optimizers(), config.optimizer, &NamedOptimizer::optimizer) == 0) {
    run.context.logger().warn("the config's optimizer has no effect, since create_optimizer returns others");
  }
  if (config.lr_scheduler && config.lr_scheduler.get() != &run.optimizers.scheduler()) {
    run.context.logger().warn("the config's lr_scheduler has no effect, since create_scheduler returns another");
  }
  if (config.data_collator && config.train_dataset.loader()) {
    run.context.logger().warn(
        "data_collator has no effect on training, since train_dataset is a loader, which makes its own batches");
  }
}

}  // namespace

void UnusedArguments::report(const Run& run) {
  if (run.context.kind() == RunKind::LearningRateSweep) {  // It sets most arguments aside on purpose.
    return;
  }
  const nlohmann::json given = run.context.args().to_json().json();
  const nlohmann::json defaults = TrainingArguments().to_json().json();
  std::map<std::string, std::string> unused;
  std::map<std::pair<LogLevel, std::string>, std::vector<std::string>> to_tell;
  for (const UnusedRules& rules : {optimizer_rules(run, readers_), schedule_rules(run, readers_),
                                   data_rules(run, readers_), interval_rules(run), feature_rules(run)}) {
    for (const UnusedRule& rule : rules) {
      for (const std::string& name : split(rule.holds ? rule.names : "", " ")) {
        const bool is_news = unused.emplace(name, rule.reason).second && !reasons_.contains(name);
        if (is_news && given.at(name) != defaults.at(name)) {
          to_tell[{rule.level, rule.reason}].push_back(name);
        }
      }
    }
  }
  for (const auto& [cause, names] : to_tell) {
    run.context.logger().log(cause.first, fmt::format("{} {} no effect, since {}", fmt::join(names, ", "),
                                                      names.size() > 1 ? "have" : "has", cause.second));
  }
  warn_of_unused_members(run);
  reasons_ = std::move(unused);
}

void UnusedArguments::report_label_smoothing(const TrainingArguments& args, const Logger& logger) const {
  if (args.label_smoothing_factor > 0 && !readers_.label_smoothing) {
    logger.warn(
        "label_smoothing_factor has no effect unless this subclass applies it, since it does not call "
        "Trainer::compute_loss");
  }
}

}  // namespace stoker
