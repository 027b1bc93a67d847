#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <stoker/core/json_object.h>
#include <stoker/core/logger.h>
#include <stoker/core/spec.h>

namespace stoker {

enum class IntervalStrategy : uint8_t { No, Steps, Epoch };
enum class SamplingStrategy : uint8_t { Random, Sequential };
enum class HubStrategy : uint8_t { End, EverySave, Epoch };

/// Holds the settings of a run, under Hugging Face's names. docs/arguments.md and `--help` describe each one.
/// Designated initialisers must follow this order, so new fields go at the end.
struct TrainingArguments {
  std::string output_dir = "trainer_output";
  bool overwrite_output_dir = false;
  std::optional<std::string> resume_from_checkpoint{};
  bool allow_inexact_resume = false;

  // Length of the run
  double num_train_epochs = 3.0;
  int64_t max_steps = -1;
  std::optional<double> max_train_seconds{};
  int64_t per_device_train_batch_size = 8;
  int64_t per_device_eval_batch_size = 8;
  int64_t gradient_accumulation_steps = 1;

  // Learning rate schedule
  double learning_rate = 5e-5;
  Spec lr_scheduler_type = "linear";
  JsonObject lr_scheduler_kwargs{};
  int64_t warmup_steps = 0;
  double warmup_ratio = 0.0;

  // Optimizer
  Spec optim = "adamw_torch_fused";
  double weight_decay = 0.0;
  double adam_beta1 = 0.9;
  double adam_beta2 = 0.999;
  double adam_epsilon = 1e-8;
  double max_grad_norm = 1.0;
  int64_t max_non_finite_steps = 10;

  // Logging
  IntervalStrategy logging_strategy = IntervalStrategy::Steps;
  double logging_steps = 500;
  bool logging_first_step = false;
  bool incremental_logging = false;
  std::optional<int64_t> max_log_history{};
  LogLevel log_level = LogLevel::Passive;
  bool disable_tqdm = false;
  std::vector<std::string> report_to{"tensorboard", "html"};
  int64_t histogram_steps = 0;

  // Evaluation
  IntervalStrategy eval_strategy = IntervalStrategy::No;
  std::optional<double> eval_steps{};
  double eval_delay = 0.0;
  bool eval_on_start = false;
  bool eval_with_gradients = false;
  std::vector<std::string> label_names{"labels"};

  // Saving and the best model
  IntervalStrategy save_strategy = IntervalStrategy::Steps;
  double save_steps = 500;
  std::optional<int64_t> save_total_limit{};
  bool save_only_model = false;
  bool save_in_background = false;
  bool load_best_model_at_end = false;
  std::optional<std::string> metric_for_best_model{};
  std::optional<bool> greater_is_better{};
  bool strict_metric_for_best_model = false;

  // Data
  SamplingStrategy train_sampling_strategy = SamplingStrategy::Random;
  bool group_by_length = false;
  std::string length_column_name = "length";
  int64_t shuffle_buffer_size = 0;
  bool dataloader_drop_last = false;
  int64_t dataloader_num_workers = 0;
  int64_t dataloader_prefetch_factor = 2;

  // Process
  int64_t seed = 42;
  std::optional<int64_t> data_seed{};
  bool manage_global_rng = true;
  std::optional<int64_t> num_threads{};
  bool stop_on_signal = false;

  // Device, mixed precision (AMP) and memory
  std::string device = "auto";
  bool bf16 = false;
  bool fp16 = false;
  std::optional<bool> tf32{};
  bool gradient_checkpointing = false;
  bool auto_find_batch_size = false;
  bool dataloader_pin_memory = true;
  bool empty_cache_after_run = true;
  bool skip_memory_metrics = true;

  // Distributed training (DDP)
  bool ddp_enabled = true;
  double ddp_timeout = 1800;
  double ddp_bucket_cap_mb = 25;
  bool ddp_broadcast_buffers = true;

  // Attention maps
  bool log_attention_maps = false;
  std::optional<std::vector<int64_t>> attention_layers{};

  // The Hub
  bool push_to_hub = false;
  std::optional<std::string> hub_model_id{};
  HubStrategy hub_strategy = HubStrategy::EverySave;
  std::optional<bool> hub_private_repo{};
  std::optional<std::string> hub_revision{};
  std::optional<std::string> hub_commit_message{};

  // Predictions and ranking
  bool prediction_loss_only = false;
  std::optional<int64_t> eval_accumulation_steps{};
  int64_t compute_metrics_each_n_steps = 1;
  int64_t eval_steps_on_train_set = 0;
  std::optional<int64_t> predict_top_k{};
  bool log_predictions = false;

  // Data that is read from files
  Spec data_loader_engine = "parquet";
  std::optional<int64_t> max_sequence_length{};

  // Sequence to sequence
  double label_smoothing_factor = 0.0;
  bool predict_with_generate = false;
  std::optional<int64_t> generation_max_length{};
  std::optional<int64_t> generation_num_beams{};
  int64_t log_generated_texts = 0;

  // Tools
  bool dry_run = false;
  bool find_learning_rate = false;
  double ema_decay = 0.0;
  bool log_model_summary = false;
  bool log_step_times = false;

  // Speed
  bool use_fused_kernels = true;
  bool use_cuda_kernels = false;
  bool cuda_graphs = false;
  std::optional<bool> cudnn_benchmark{};
  bool full_determinism = false;

  // Fine-tuning
  std::vector<std::string> freeze{};
  std::vector<std::string> freeze_except{};
  std::optional<int64_t> unfreeze_after_steps{};
  std::optional<double> unfreeze_after_epochs{};
  JsonObject learning_rates{};
  double layerwise_lr_decay = 1.0;

  bool shard_optimizer_state = false;
  std::vector<int64_t> profile_steps{};
  JsonObject program_arguments{};

  /// Throws an `ArgumentError` that names every bad setting. The Trainer's constructor calls it.
  void validate() const;
  /// Sets the named fields. An unknown name or unreadable value throws and changes nothing.
  void update(const JsonObject& values);
  JsonObject to_json() const;
  /// Returns the defaults, updated with `values` and validated.
  static TrainingArguments from_json(const JsonObject& values);

  bool operator==(const TrainingArguments&) const = default;
};

}  // namespace stoker
