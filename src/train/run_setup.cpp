#include "train/run_setup.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <typeinfo>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/runtime/device.h>
#include <stoker/runtime/random.h>
#include <stoker/runtime/rng.h>
#include <stoker/train/seq2seq_trainer.h>

#include "core/messages/rethrow.h"
#include "nn/exported/mode_warning.h"
#include "nn/peft/saved_ranks.h"
#include "nn/state/carried_state.h"
#include "runtime/platform/paths.h"
#include "train/parallel/data_parallel.h"
#include "train/parallel/same_data.h"
#include "train/parallel/sharded_state.h"
#include "train/parallel/single_process.h"

namespace stoker {
namespace {

bool is_subclass(const Trainer& trainer) {
  return typeid(trainer) != typeid(Trainer);
}

void check_arguments_can_be_met(const Context& context, const Trainer& trainer, const Callbacks& callbacks) {
  const TrainingArguments& args = context.args();
  if (args.push_to_hub && context.ranks().is_main() && std::ranges::none_of(callbacks, &Callback::pushes_to_hub)) {
    throw ArgumentError("push_to_hub is set, but nothing would upload; link stoker::hub, and add its PushCallback");
  }
  if (args.eval_strategy == IntervalStrategy::No && !args.eval_on_start) {
    return;
  }
  const std::string problem = "eval_strategy or eval_on_start asks for evaluations, but there is no eval_dataset";
  if (!context.has_eval_data() && (!is_subclass(trainer) || typeid(trainer) == typeid(Seq2SeqTrainer))) {
    throw ArgumentError(problem);
  }
  if (!context.has_eval_data()) {
    context.logger().warn(problem + "; the first will fail unless this subclass brings its own data");
  }
  std::map<std::string, DataSource> sets = context.config().eval_datasets;
  sets["eval_dataset"] = context.config().eval_dataset;
  for (const auto& [name, set] : sets) {
    if (set.dataset() && !set.is_per_rank() && set.dataset()->size() == 0) {
      throw DataError(fmt::format("the evaluation data for '{}' is empty", name));
    }
  }
}

/// The arguments alone cannot tell whether "accuracy" is one of the config's metrics, or one that the host logs.
void require_metric_source(const TrainingArguments& args, bool watches_logs) {
  const bool is_needed = args.load_best_model_at_end || args.lr_scheduler_type.name == "reduce_lr_on_plateau";
  if (is_needed && args.eval_strategy == IntervalStrategy::No && !watches_logs) {
    throw ArgumentError(fmt::format("watching '{}' needs evaluations; set eval_strategy to steps or epoch",
                                    args.metric_for_best_model.value_or("eval_loss")));
  }
}

/// A run that is refused for its arguments does not create `output_dir`.
ScopeExit check_and_lock(const Trainer& trainer, TrainerParts& parts) {
  check_arguments_can_be_met(parts.context, trainer, *parts.callbacks.all());
  require_metric_source(parts.context.args(), parts.best_model.watches_logs());
  if (const std::string warning = exported_mode_warning(parts.context.model()); !warning.empty()) {
    parts.context.logger().warn(warning);
  }
  return parts.checkpointer.open();
}

ScopeExit empty_cache_afterwards(const Context& context) {
  return ScopeExit([&context] {
    try {
      if (context.args().empty_cache_after_run) {
        empty_cache(context.device());
      }
    } catch (...) {  // A device that has failed fails here too, and the first error is the one to throw.
      context.logger().warn("emptying the device's cache failed: " + current_error_message());
    }
  });
}

std::unique_ptr<ParallelStrategy> make_parallel_strategy(const Context& context) {
  if (context.ranks().is_alone()) {
    return std::make_unique<SingleProcess>();
  }
  if (context.args().shard_optimizer_state) {
    return std::make_unique<ShardedState>(context.ranks(), context.model(), context.args(), context.device(),
                                          context.logger());
  }
  return std::make_unique<DataParallel>(context.ranks(), context.model(), context.args(), context.device(),
                                        context.logger());
}

/// An epoch lasts as long as any rank has batches.
EpochSize size_over_all_ranks(const EpochSize& own, const Ranks& ranks) {
  constexpr std::string_view kPurpose = "measuring the data";
  const auto is_true_on_all = [&](bool own_answer) { return ranks.maximum(kPurpose, own_answer ? 0 : 1) == 0; };
  EpochSize size{.is_exact = is_true_on_all(own.is_exact)};
  if (is_true_on_all(own.batches.has_value())) {
    size.batches = ranks.maximum(kPurpose, own.batches.value_or(0));
  }
  if (is_true_on_all(own.samples.has_value())) {
    const std::vector<int64_t> samples = ranks.gather(kPurpose, own.samples.value_or(0));
    size.samples = std::accumulate(samples.begin(), samples.end(), int64_t{0});
  }
  return size;
}

}  // namespace

RunSetup::RunSetup(Trainer& trainer, TrainerParts& parts)
    : trainer_(trainer),
      parts_(parts),
      context_(parts.context),
      signals_(context_.args().stop_on_signal ? platform::catch_stop_signals() : ScopeExit({})),
      device_cache_(empty_cache_afterwards(context_)),
      memory_(context_.watch_memory()),
      output_dir_lock_(check_and_lock(trainer, parts)),
      parallel_(make_parallel_strategy(context_)) {
  seed();
}

void RunSetup::seed() {
  Progress& progress = parts_.progress;
  if (std::exchange(progress.keeps_global_rng, false) || !context_.args().manage_global_rng) {
    return;
  }
  // A later run gets other numbers, or it would repeat the first one's dropout.
  const auto first = static_cast<uint64_t>(context_.args().seed);
  const uint64_t of_run =
      progress.has_run ? Rng(first).fork(static_cast<uint64_t>(progress.state.run_index + 1))() : first;
  // So does each rank, whose samples would otherwise all get the dropout masks of rank 0's.
  const Ranks& ranks = context_.ranks();
  set_seed(ranks.is_main() ? of_run : Rng(of_run).fork(~static_cast<uint64_t>(ranks.rank()))());
}

void RunSetup::prepare_model() {
  context_.move_model_to_device();
  parallel_->broadcast_weights();
  if (const ModelCallback& callback = context_.config().pre_train_callback) {
    context_.call(callback);
    context_.move_model_to_device();  // It may have added layers.
    parallel_->broadcast_weights();
  }
}

std::shared_ptr<DataLoader> RunSetup::get_train_dataloader() {
  const TrainingArguments& args = context_.args();
  require_same_data(context_.ranks(), context_.config().train_dataset,
                    {{"the data's seed", args.data_seed.value_or(args.seed)},
                     {"per_device_train_batch_size", args.per_device_train_batch_size}});
  std::shared_ptr<DataLoader> loader = trainer_.get_train_dataloader();
  if (context_.ranks().maximum("opening the training data", loader ? loader->num_batches().value_or(1) : 0) == 0 ||
      !loader) {
    throw DataError(kNoBatches);
  }
  return loader;
}

std::optional<Resume> RunSetup::begin_run(const TrainOptions& options, const EpochSize& own_size, bool is_pushed) {
  const EpochSize size = size_over_all_ranks(own_size, context_.ranks());
  intervals_ = std::make_unique<Intervals>(context_.args(), size.batches);
  const std::optional<std::filesystem::path> checkpoint = find_checkpoint_to_resume(options);
  parts_.checkpointer.check_folder_is_free(checkpoint);

  const bool is_first_run = !parts_.progress.has_run;
  SavedRanks svd_ranks(context_.model(), checkpoint);
  prepare_optimizers(checkpoint.has_value());
  parts_.unused_arguments.report({.context = context_,
                                  .optimizers = parts_.optimizers,
                                  .is_pushed = is_pushed,
                                  .watches_logs = parts_.best_model.watches_logs(),
                                  .is_seq2seq = dynamic_cast<const Seq2SeqTrainer*>(&trainer_) != nullptr,
                                  .records_attention = parts_.callbacks.has_batch_observers()});
  std::optional<Resume> resume = begin_or_restore_state(size, checkpoint);
  svd_ranks.keep();

  // A caller who names the checkpoint in this very call has chosen the call for it.
  const int64_t run_index = parts_.progress.state.run_index;
  if (resume && run_index > 0 && is_first_run && options.resume_from_checkpoint.value_or("auto") == "auto") {
    context_.logger().warn(fmt::format(
        "this call finishes train() call number {}; skip the calls up to state().run_index, or they are made again",
        run_index + 1));
  }
  parts_.finite_weights.note_start(context_.model());
  parts_.checkpointer.take_folder(checkpoint);
  if (resume) {
    go_on_from(*resume);
  }
  return resume;
}

std::optional<std::filesystem::path> RunSetup::find_checkpoint_to_resume(const TrainOptions& options) {
  // The argument is for a Trainer's first run only.
  const std::optional<std::string>& asked = options.resume_from_checkpoint || parts_.progress.has_run
                                                ? options.resume_from_checkpoint
                                                : context_.args().resume_from_checkpoint;
  std::optional<std::filesystem::path> checkpoint = asked ? find_checkpoint(*asked, context_) : std::nullopt;
  if (asked && !checkpoint) {
    parts_.checkpointer.note_nothing_to_resume();
  }
  return checkpoint;
}

void RunSetup::prepare_optimizers(bool resumes) {
  OptimizerSet& optimizers = parts_.optimizers;
  optimizers.prepare_optimizers();
  parallel_->place_optimizer_state(optimizers.optimizers());
  if (context_.args().incremental_logging || resumes) {
    optimizers.reset_scheduler();
  }
  optimizers.prepare_scheduler([&] {
    SchedulerOptions options = intervals_->scheduler_options();
    options.learning_rate = optimizers.learning_rate().value_or(context_.args().learning_rate);
    return trainer_.create_scheduler(options);
  });
}

/// A run that is refused leaves the Trainer as it found it, so that the caller can try another way.
std::optional<Resume> RunSetup::begin_or_restore_state(const EpochSize& size,
                                                       const std::optional<std::filesystem::path>& checkpoint) {
  const TrainingArguments& args = context_.args();
  Progress& progress = parts_.progress;
  const bool keeps_log = args.incremental_logging || !progress.has_run;  // A first run keeps an earlier baseline.
  std::deque<Metrics> earlier_log = std::exchange(progress.state.log_history, {});
  const std::tuple earlier(progress, parts_.metrics, parts_.best_model);
  std::optional<Resume> resume;
  bool optimizers_are_touched = false;
  try {
    progress = progress.next_run(intervals_->initial_state(), size);
    // Only a subclass can read an epoch's losses. They go into checkpoints, so an endless epoch must not keep them all.
    parts_.metrics.begin_run(is_subclass(trainer_) ? args.max_log_history.value_or(100'000) : 0);
    parts_.best_model.begin_run();
    if (parts_.checkpointer.saves_regularly()) {
      parts_.named_state.check_can_be_saved(/*with_optimizers=*/!args.save_only_model);
    }
    if (checkpoint) {
      context_.ranks().together("reading the checkpoint", [&] {
        resume.emplace(*checkpoint, context_, parts_.named_state, progress, parts_.optimizers)
            .check(*parts_.callbacks.all());
      });
      optimizers_are_touched = true;
      CarriedState(context_.model()).clear();  // The checkpoint has none where it was empty.
      context_.ranks().together("restoring the checkpoint", [&] { resume->restore(); });
    }
  } catch (...) {
    std::tie(progress, parts_.metrics, parts_.best_model) = earlier;
    progress.state.log_history = std::move(earlier_log);
    parts_.optimizers.reset_scheduler();
    if (optimizers_are_touched) {
      parts_.optimizers.reset_optimizers();
    }
    throw;
  }
  if (!resume && keeps_log) {
    progress.state.log_history = std::move(earlier_log);
  }
  return resume;
}

void RunSetup::go_on_from(const Resume& resume) {
  Progress& progress = parts_.progress;
  const Logger& logger = context_.logger();
  logger.info(fmt::format("resuming from '{}', at step {}", to_utf8(resume.path()), progress.state.global_step));
  parts_.best_model.recover(resume.path());
  const bool stays_stopped = progress.stop_reason == StopReason::Callback && !context_.args().allow_inexact_resume;
  if (stays_stopped) {
    logger.warn("a callback ended that run at this step; set allow_inexact_resume to train on");
  }
  progress.control.should_training_stop =
      stays_stopped || intervals_->is_complete(progress.state, progress.epochs_done);
}

Metrics RunSetup::take_memory_metrics() {
  Metrics metrics = memory_ ? memory_->report("train") : Metrics();
  metrics.merge(std::exchange(parts_.init_memory, {}));
  return metrics;
}

}  // namespace stoker
