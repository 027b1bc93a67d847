#include "core/argument_table.h"

#include "core/argument_field.h"

// Takes the name from the field, so that the two cannot differ.
#define FIELD(name) #name, &TrainingArguments::name

namespace stoker {

const std::vector<ArgumentField>& argument_table() {
  using argument_field::make;
  using argument_field::make_interval;
  static const Range size = Range::between(1, 1e9);
  static const Range steps = Range::between(0, 1e15);
  static const std::vector<ArgumentField> table = {
      make(FIELD(output_dir), "The folder for the weights, the state and the results. Empty writes no files."),

      make(FIELD(num_train_epochs), "Passes over the training data. May have a fraction.", Range::between(0, 1e9)),
      make(FIELD(max_steps), "Updates to make, in place of num_train_epochs. -1 goes by epochs.",
           Range::between(-1, 1e15)),
      make(FIELD(per_device_train_batch_size), "Samples in one training micro-batch.", size),
      make(FIELD(per_device_eval_batch_size), "Samples in one evaluation batch.", size),
      make(FIELD(gradient_accumulation_steps), "Micro-batches in one update.", size),

      make(FIELD(learning_rate), "The peak rate, which the schedule scales.", Range::at_least(0)),
      make(FIELD(lr_scheduler_type), "The schedule, such as linear, cosine or constant."),
      make(FIELD(lr_scheduler_kwargs), "The schedule's options."),
      make(FIELD(warmup_steps), "Updates of warm-up. Above 0, it wins over warmup_ratio.", steps),
      make(FIELD(warmup_ratio), "Warm-up as a share of the run, rounded up.", Range::between(0, 1)),

      make(FIELD(optim), "The optimizer, such as adamw, adam, sgd or lbfgs."),
      make(FIELD(weight_decay), "Decay for all weights but biases and norm weights.", Range::at_least(0)),
      make(FIELD(adam_beta1), "Adam's decay of the first moment.", Range::below_one()),
      make(FIELD(adam_beta2), "Adam's decay of the second moment.", Range::below_one()),
      make(FIELD(adam_epsilon), "Added to Adam's denominator.", Range::above(0)),
      make(FIELD(max_grad_norm), "Clips the gradient to this norm. 0 turns clipping off.", Range::at_least(0)),
      make(FIELD(max_non_finite_steps), "Stops with an error at this many non-finite steps in a row. 0 never stops.",
           steps),

      make(FIELD(logging_strategy), "When to log the training loss."),
      make_interval(FIELD(logging_steps), "Updates between logs, or a share of the run if below 1."),
      make(FIELD(logging_first_step), "Also logs the first update."),
      make(FIELD(incremental_logging),
           "Keeps one log with rising steps over many train() calls, and starts each call's schedule afresh."),
      make(FIELD(max_log_history), "Keeps only this many of the latest log entries and of an epoch's losses.", steps),
      make(FIELD(log_level), "The least severe message to show. passive leaves it to the spdlog logger."),
      make(FIELD(disable_tqdm), "Turns the progress display off."),

      make(FIELD(eval_strategy), "When to evaluate during training."),
      make_interval(FIELD(eval_steps),
                    "Updates between evaluations, or a share of the run if below 1. Unset follows logging_steps."),
      make(FIELD(eval_delay), "Updates or epochs, as eval_strategy counts, before evaluations begin.", steps),
      make(FIELD(eval_on_start), "Also evaluates before the first update."),
      make(FIELD(eval_with_gradients), "Keeps gradients on in evaluation, for losses that differentiate the model."),
      make(FIELD(label_names), "The batch fields that are labels. Metrics score against the first."),

      make(FIELD(save_strategy), "When callbacks get on_save. Stoker writes no checkpoints itself yet."),
      make_interval(FIELD(save_steps), "Updates between saves, or a share of the run if below 1."),
      make(FIELD(save_total_limit), "How many checkpoints a callback that saves them should keep.", size),
      make(FIELD(load_best_model_at_end), "Ends with the weights of the best evaluation."),
      make(FIELD(metric_for_best_model),
           "The metric behind the best model, early stopping and reduce_lr_on_plateau. Unset means eval_loss."),
      make(FIELD(greater_is_better), "That metric's direction. Unset asks the metric, or goes by its name."),

      make(FIELD(train_sampling_strategy), "The order of an indexable training set."),
      make(FIELD(group_by_length), "Batches samples of similar length together, to save padding."),
      make(FIELD(length_column_name), "The field that holds a sample's length, where there is one."),
      make(FIELD(shuffle_buffer_size), "Samples held to shuffle a training stream. 0 keeps its order.",
           Range::between(0, 1e9)),
      make(FIELD(dataloader_drop_last), "Leaves out a short last training batch. Evaluation keeps every sample."),
      make(FIELD(dataloader_num_workers), "Threads that prepare batches ahead. 0 uses the calling thread.",
           Range::between(0, 1024)),
      make(FIELD(dataloader_prefetch_factor), "Batches prepared ahead for each worker.", size),

      make(FIELD(seed), "Seeds the data order and LibTorch's global generator.", Range::at_least(0)),
      make(FIELD(data_seed), "Seeds the data alone, in place of seed.", Range::at_least(0)),
      make(
          FIELD(manage_global_rng),
          "Seeds LibTorch's global generator and shields it from evaluation. Turn it off for Trainers on two threads."),
      make(FIELD(num_threads), "LibTorch's thread count while Stoker works. Unset leaves it alone.",
           Range::between(1, 4096)),
  };
  return table;
}

}  // namespace stoker
