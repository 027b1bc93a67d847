#include "core/arguments/argument_table.h"

#include "core/arguments/argument_field.h"

// Takes the name from the field, so that the two cannot differ.
#define FIELD(name) #name, &TrainingArguments::name

namespace stoker {
namespace {

auto with_rule(ResumeRule rule) {
  return [rule](ArgumentField field) {
    field.resume_rule = rule;
    return field;
  };
}

void add_group(std::vector<ArgumentField>& rows, const char* title, std::initializer_list<ArgumentField> fields) {
  for (const ArgumentField& field : fields) {
    rows.emplace_back(field).group = title;
  }
}

std::vector<ArgumentField> make_table() {
  using argument_field::make;
  using argument_field::make_interval;
  const auto fixed = with_rule(ResumeRule::MustMatch);
  const auto fixed_on_gpu = with_rule(ResumeRule::MustMatchOnAccelerator);
  const auto length = with_rule(ResumeRule::ShapesSchedule);
  const auto timing = with_rule(ResumeRule::TimesEvaluations);
  const Range size = Range::between(1, 1e9);
  const Range steps = Range::between(0, 1e15);
  std::vector<ArgumentField> rows;
  add_group(
      rows, "Output and resuming",
      {
          make(FIELD(output_dir),
               "Sets the folder for the weights, checkpoints and logs. If it is empty, no files are written."),
          make(FIELD(overwrite_output_dir), "Lets a fresh run delete another run's checkpoints from output_dir."),
          make(FIELD(resume_from_checkpoint),
               "Resumes from this checkpoint folder. auto picks the newest intact one in output_dir, if there is any."),
          make(FIELD(allow_inexact_resume),
               "Resumes even if changed settings make the result differ from an uninterrupted run's."),
      });
  add_group(rows, "Length of the run",
            {
                length(make(FIELD(num_train_epochs),
                            "Sets the number of passes over the training data, which may be fractional.",
                            Range::between(0, 1e9))),
                length(make(FIELD(max_steps),
                            "Sets the number of optimizer steps, and overrides num_train_epochs. -1 goes by epochs.",
                            Range::between(-1, 1e15))),
                make(FIELD(max_train_seconds), "Saves a checkpoint and returns once a call has trained this long.",
                     Range::above(0)),
                fixed(make(FIELD(per_device_train_batch_size),
                           "Sets the number of samples in one training micro-batch.", size)),
                make(FIELD(per_device_eval_batch_size), "Sets the number of samples in one evaluation batch.", size),
                fixed(make(FIELD(gradient_accumulation_steps),
                           "Sets the number of micro-batches of gradient accumulation in one optimizer step.", size)),
            });
  add_group(
      rows, "Learning rate schedule",
      {
          fixed(make(FIELD(learning_rate), "Sets the peak learning rate, which the scheduler scales.",
                     Range::at_least(0))),
          fixed(make(FIELD(lr_scheduler_type),
                     "Selects the learning rate scheduler, such as linear, cosine or constant.")),
          fixed(make(FIELD(lr_scheduler_kwargs), "Sets the learning rate scheduler's options.")),
          fixed(make(FIELD(warmup_steps),
                     "Sets the optimizer steps of learning rate warm-up. Above 0, it overrides warmup_ratio.", steps)),
          fixed(make(FIELD(warmup_ratio),
                     "Sets the learning rate warm-up as a fraction of the run, rounded up to whole steps.",
                     Range::between(0, 1))),
      });
  add_group(
      rows, "Optimizer",
      {
          fixed(make(FIELD(optim), "Selects the optimizer, such as adamw, muon, adafactor or sgd.")),
          fixed(make(FIELD(weight_decay), "Sets the weight decay of all parameters except biases and norm weights.",
                     Range::at_least(0))),
          fixed(make(FIELD(adam_beta1), "Sets the decay of Adam's first moment.", Range::below_one())),
          fixed(make(FIELD(adam_beta2), "Sets the decay of Adam's second moment.", Range::below_one())),
          fixed(make(FIELD(adam_epsilon), "Sets the term that is added to Adam's denominator.", Range::above(0))),
          fixed(make(FIELD(max_grad_norm), "Clips the gradient to this norm. 0 turns gradient clipping off.",
                     Range::at_least(0))),
          make(FIELD(max_non_finite_steps),
               "Stops with an error after this many optimizer steps in a row with NaN or infinity. 0 never stops.",
               steps),
      });
  add_group(
      rows, "Logging",
      {
          make(FIELD(logging_strategy), "Selects when to log the training loss."),
          make_interval(FIELD(logging_steps),
                        "Sets the optimizer steps between logs. Below 1, it is a fraction of the run."),
          make(FIELD(logging_first_step), "Also logs the first optimizer step."),
          make(FIELD(incremental_logging),
               "Keeps one log with rising steps over many train() calls, and starts each call's schedule afresh."),
          make(FIELD(max_log_history), "Keeps only this many of the latest log entries.", steps),
          make(FIELD(log_level),
               "Sets the least severe level of message to show. passive leaves it to the spdlog logger."),
          make(FIELD(disable_tqdm), "Turns the progress display off."),
          make(FIELD(report_to),
               "Selects the trackers to log to: tensorboard, html, mlflow, one that you registered, all or none."),
          make(FIELD(histogram_steps),
               "Sets the optimizer steps between TensorBoard histograms of weights and gradients. 0 writes none.",
               steps),
          make(FIELD(program_arguments), "Holds the program's own settings, for the report and the trackers."),
      });
  add_group(
      rows, "Evaluation",
      {
          timing(make(FIELD(eval_strategy), "Selects when to evaluate during training.")),
          make_interval(
              FIELD(eval_steps),
              "Sets the optimizer steps between evaluations. Below 1, it is a fraction of the run. If unset, it "
              "follows logging_steps."),
          timing(make(FIELD(eval_delay),
                      "Delays evaluations by this many optimizer steps or epochs, whichever eval_strategy counts.",
                      steps)),
          make(FIELD(eval_on_start), "Also evaluates before the first optimizer step."),
          make(FIELD(eval_with_gradients),
               "Keeps gradients on in evaluation, for losses that differentiate the model."),
          make(FIELD(label_names), "Names the batch fields that are labels. Metrics score against the first."),
      });
  add_group(
      rows, "Saving and the best model",
      {
          make(FIELD(save_strategy), "Selects when to write a checkpoint."),
          make_interval(FIELD(save_steps),
                        "Sets the optimizer steps between checkpoints. Below 1, it is a fraction of the run."),
          make(FIELD(save_total_limit),
               "Deletes the oldest checkpoints beyond this many, but never the newest or the best.", size),
          make(FIELD(save_only_model),
               "Leaves the optimizer state out of checkpoints, which then cannot resume exactly."),
          make(FIELD(save_in_background),
               "Writes checkpoints on another thread, from one copy of the state in memory."),
          fixed(make(FIELD(load_best_model_at_end), "Ends with the weights of the best evaluation.")),
          fixed(make(FIELD(metric_for_best_model),
                     "Names the metric for the best model, early stopping and reduce_lr_on_plateau. If unset, it is "
                     "eval_loss. Without evaluations, it may be one that you log.")),
          fixed(make(
              FIELD(greater_is_better),
              "Says whether a greater metric_for_best_model is better. If unset, the metric or its name decides.")),
          make(FIELD(strict_metric_for_best_model),
               "Makes a missing metric_for_best_model an error, instead of falling back to another metric."),
      });
  add_group(
      rows, "Data",
      {
          fixed(make(FIELD(train_sampling_strategy), "Selects the order of a map-style (indexable) training set.")),
          fixed(make(FIELD(group_by_length), "Batches samples of similar length together, to save padding.")),
          fixed(make(FIELD(length_column_name), "Names the field that holds a sample's length, if there is one.")),
          fixed(make(FIELD(shuffle_buffer_size),
                     "Sets the samples in the shuffle buffer of a training stream or files. With 0, a stream keeps its "
                     "order, and Parquet buffers 16,384 rows.",
                     Range::between(0, 1e9))),
          fixed(make(FIELD(dataloader_drop_last),
                     "Drops an incomplete last training batch. Evaluation keeps every sample.")),
          make(FIELD(dataloader_num_workers),
               "Sets the number of threads that prefetch batches. 0 uses the calling thread.", Range::between(0, 1024)),
          make(FIELD(dataloader_prefetch_factor), "Sets the number of batches that are prefetched for each worker.",
               size),
      });
  add_group(rows, "Process",
            {
                fixed(make(FIELD(seed), "Seeds the data order and LibTorch's global generator.", Range::at_least(0))),
                fixed(make(FIELD(data_seed), "Seeds the data alone, in place of seed.", Range::at_least(0))),
                fixed(make(
                    FIELD(manage_global_rng),
                    "Seeds LibTorch's global generator and shields it from evaluation. Turn it off for Trainers on two "
                    "threads.")),
                make(FIELD(num_threads),
                     "Sets LibTorch's thread count while Stoker works. If unset, the count is left alone.",
                     Range::between(1, 4096)),
                make(FIELD(stop_on_signal),
                     "Saves a checkpoint and returns on SIGINT, SIGTERM, SIGHUP or a closed pipe during a run."),
            });
  add_group(
      rows, "Device, mixed precision and memory",
      {
          make(FIELD(device), "Selects the device: auto (CUDA, then MPS, then the CPU), cpu, cuda, cuda:N or mps."),
          fixed(make(FIELD(bf16), "Trains in mixed precision (AMP), with forward passes autocast to bfloat16.")),
          fixed(
              make(FIELD(fp16),
                   "Trains in mixed precision (AMP), with forward passes autocast to float16 and a gradient scaler.")),
          fixed(make(FIELD(tf32),
                     "Lets CUDA use TensorFloat-32 for float32 matrix multiplications. If unset, LibTorch's setting is "
                     "left alone.")),
          make(FIELD(gradient_checkpointing),
               "Saves memory by recomputing the activations of the model's checkpointed blocks in the backward pass."),
          make(FIELD(auto_find_batch_size),
               "Halves the micro-batch after an out-of-memory error, and keeps the effective batch size."),
          make(FIELD(dataloader_pin_memory),
               "Copies batches to a CUDA device through pinned memory, overlapped with the device's other work."),
          make(FIELD(empty_cache_after_run), "Gives cached device memory and freed host memory back after each run."),
          make(FIELD(skip_memory_metrics),
               "Leaves each stage's memory change and peak out of the metrics. Turn it off to report them."),
      });
  add_group(
      rows, "Distributed training",
      {
          make(FIELD(ddp_enabled),
               "Trains data-parallel (DDP) with the other processes of a launcher. If it is off, each trains alone."),
          make(FIELD(ddp_timeout), "Sets the seconds that a rank waits for the others before it fails.",
               Range::between(0.001, 1e6)),
          fixed(make(FIELD(ddp_bucket_cap_mb),
                     "Sets the size of a DDP gradient bucket, which is one all-reduce, in MiB.",
                     Range::between(0, 1e6))),
          fixed(make(FIELD(ddp_broadcast_buffers),
                     "Broadcasts rank 0's buffers to every rank after each optimizer step.")),
          make(FIELD(shard_optimizer_state),
               "Spreads the optimizer state over the ranks (ZeRO stage 1), to save memory."),
      });
  add_group(rows, "Attention maps",
            {
                make(FIELD(log_attention_maps), "Draws attention maps into output_dir and report.html."),
                make(FIELD(attention_layers),
                     "Lists the layers to draw, from 0. If unset, they are those of 0, 5 and 11 that the model has."),
            });
  add_group(
      rows, "The Hub",
      {
          make(FIELD(push_to_hub), "Uploads the model to the Hugging Face Hub. It needs the callback of stoker::hub."),
          make(FIELD(hub_model_id),
               "Names the repository, as name or owner/name. If unset, it is the name of output_dir."),
          make(FIELD(hub_strategy), "Selects when to upload, in addition to the end of the run."),
          make(FIELD(hub_private_repo),
               "Makes a new repository private, and refuses a public one. If unset, the Hub decides."),
          make(FIELD(hub_revision), "Names the branch to upload to. If unset, it is main."),
          make(FIELD(hub_commit_message),
               "Sets the commit message of each upload. If unset, the message names the step."),
      });
  add_group(rows, "Predictions and ranking",
            {
                make(FIELD(prediction_loss_only),
                     "Evaluates only the loss. No metrics are computed, and no predictions are kept."),
                make(FIELD(eval_accumulation_steps),
                     "Keeps this many batches' gathered outputs on the device before they move to the CPU. If unset, "
                     "each moves "
                     "at once.",
                     size),
                make(FIELD(compute_metrics_each_n_steps),
                     "Updates the streaming metrics on every nth batch only, to save time.", size),
                make(FIELD(eval_steps_on_train_set),
                     "Makes each evaluation also score this many batches of the training set, as train_set_*.", steps),
                make(FIELD(predict_top_k),
                     "Keeps only this many of the top ids and scores of each gathered prediction.", size),
                make(FIELD(log_predictions),
                     "Gives each evaluated batch's labels, top ids, scores and metrics to on_log_predictions."),
            });
  add_group(rows, "Data that is read from files",
            {
                fixed(make(FIELD(data_loader_engine),
                           "Selects the loader for data that is given as files, such as parquet.")),
                fixed(make(FIELD(max_sequence_length),
                           "Keeps only this many of the last items of each list that is read from files.", size)),
            });
  add_group(
      rows, "Sequence to sequence",
      {
          fixed(make(FIELD(label_smoothing_factor),
                     "Makes the model's cross-entropy loss spread this fraction of each label over all classes.",
                     Range::between(0, 1))),
          make(FIELD(predict_with_generate), "Makes a Seq2SeqTrainer score and return generated tokens."),
          make(FIELD(generation_max_length), "Limits the tokens in a generated sequence. If unset, the model decides.",
               size),
          make(FIELD(generation_num_beams), "Sets the number of beams for beam search. If unset, the model decides.",
               Range::between(1, 1e4)),
          make(FIELD(log_generated_texts), "Makes each evaluation record this many generated texts with their labels.",
               Range::between(0, 1e4)),
      });
  add_group(
      rows, "Tools",
      {
          make(FIELD(dry_run),
               "Makes train() only try one optimizer step, one evaluation and one save, and undo them."),
          make(FIELD(find_learning_rate),
               "Makes train() only try increasing learning rates, plot their losses and suggest one."),
          fixed(make(FIELD(ema_decay),
                     "Evaluates and saves an exponential moving average (EMA) of the weights, with this decay for each "
                     "step. 0 turns it off.",
                     Range::below_one())),
          make(FIELD(log_model_summary), "Logs the model's modules and their parameter counts as a run begins."),
          make(FIELD(log_step_times), "Logs a step's time in data, forward, backward, optimizer and callbacks."),
          make(FIELD(profile_steps), "Lists the optimizer steps to write a profiler trace of, which Perfetto opens."),
      });
  add_group(
      rows, "Speed",
      {
          fixed(make(FIELD(use_fused_kernels),
                     "On a CPU, runs many of LibTorch's own layers on Stoker's kernels, and small backward passes "
                     "without its engine.")),
          fixed_on_gpu(make(FIELD(use_cuda_kernels),
                            "On CUDA, runs the fused layers' loss, norm, dropout and activation on Stoker's kernels.")),
          fixed_on_gpu(make(FIELD(cuda_graphs),
                            "Captures the step for each recurring batch shape in CUDA graphs, and replays them.")),
          make(FIELD(cudnn_benchmark),
               "Lets cuDNN time its algorithms for each new convolution shape. If unset, LibTorch's setting is left "
               "alone."),
          make(FIELD(full_determinism), "Makes LibTorch and cuDNN use only deterministic algorithms."),
      });
  add_group(
      rows, "Fine-tuning",
      {
          fixed(make(
              FIELD(freeze),
              "Freezes the parameters whose names match these patterns. A frozen batch norm keeps its statistics.")),
          fixed(
              make(FIELD(freeze_except),
                   "Exempts the parameters that match these patterns from freeze. Alone, it freezes all the others.")),
          fixed(make(FIELD(unfreeze_after_steps), "Ends the freezing after this many optimizer steps.", steps)),
          fixed(make(FIELD(unfreeze_after_epochs), "Ends the freezing after this many epochs, which may be fractional.",
                     Range::between(0, 1e9))),
          fixed(make(FIELD(learning_rates),
                     "Maps patterns of parameter names to peak learning rates of their own. The longest match wins.")),
          fixed(
              make(FIELD(layerwise_lr_decay),
                   "Gives each block this fraction of the next one's learning rate. The last layers get learning_rate.",
                   {.low = 0, .high = 1, .excludes_low = true})),
      });
  return rows;
}

}  // namespace

const std::vector<ArgumentField>& argument_table() {
  static const std::vector<ArgumentField> table = make_table();
  return table;
}

}  // namespace stoker
