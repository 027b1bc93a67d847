#include "train/dataloaders.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <stoker/core/error.h>
#include <stoker/data/data_files.h>

#include "data/sample_origin.h"
#include "data/shard_loader.h"
#include "torch_compat/devices.h"

namespace stoker {
namespace {

LoaderOptions common_options(const DataSource& source, const TrainingArguments& args, const Ranks& ranks) {
  return {.seed = args.data_seed.value_or(args.seed),
          .num_workers = args.dataloader_num_workers,
          .prefetch_factor = args.dataloader_prefetch_factor,
          .rank = source.is_per_rank() ? 0 : ranks.rank(),
          .world_size = source.is_per_rank() ? 1 : ranks.size()};
}

std::shared_ptr<DataLoader> make_batches(const DataSource& source, const LoaderOptions& options,
                                         const TrainingArguments& args, const Logger& logger) {
  if (source.loader()) {
    return source.loader();
  }
  if (source.files()) {
    return make_loader(source.files(), {.loader = options,
                                        .max_sequence_length = args.max_sequence_length,
                                        .shuffle_buffer_size = options.shuffle ? args.shuffle_buffer_size : 0,
                                        .engine = args.data_loader_engine,
                                        .logger = logger});
  }
  return source.dataset() ? make_loader(source.dataset(), options) : make_loader(source.stream(), options);
}

std::shared_ptr<DataLoader> marked_per_rank(std::shared_ptr<DataLoader> loader) {
  return shard_loader(std::move(loader), /*rank=*/0, /*world_size=*/1);
}

/// The copy is deep, since a loader may reuse its buffers.
Batch copy_of_batch(const Batch& batch) {
  Batch copy;
  for (const auto& [name, field] : batch) {
    copy.set(name, field.defined() ? field.clone() : field);
  }
  return copy;
}

}  // namespace

std::shared_ptr<DataLoader> make_train_loader(const TrainerConfig& config, const Ranks& ranks, const Logger& logger) {
  const TrainingArguments& args = config.args;
  DataSource source = config.train_dataset;
  if (!source) {
    throw ArgumentError("train needs a train_dataset; set it, or push batches through begin");
  }
  LoaderOptions options = common_options(source, args, ranks);
  options.batch_size = args.per_device_train_batch_size;
  options.shuffle = !source.stream() && args.train_sampling_strategy == SamplingStrategy::Random;
  options.drop_last = args.dataloader_drop_last;
  options.group_by_length = args.group_by_length;
  options.length_column_name = args.length_column_name;
  options.collator = config.data_collator;
  if (source.stream() && args.shuffle_buffer_size > 0) {
    source = shuffled(source.stream(), args.shuffle_buffer_size);
  }
  const std::shared_ptr<DataLoader> loader = make_batches(source, options, args, logger);
  return config.train_dataset.is_per_rank() ? marked_per_rank(loader) : loader;
}

std::shared_ptr<DataLoader> make_eval_loader(const DataSource& source, const TrainerConfig& config, const Ranks& ranks,
                                             const Logger& logger) {
  LoaderOptions options = common_options(source, config.args, ranks);
  options.batch_size = config.args.per_device_eval_batch_size;
  options.collator = config.eval_data_collator || config.data_collator.is_training_only() ? config.eval_data_collator
                                                                                          : config.data_collator;
  const std::shared_ptr<DataLoader> loader = make_batches(source, options, config.args, logger);
  return source.is_per_rank() ? marked_per_rank(loader) : loader;
}

RankLoader::RankLoader(const std::shared_ptr<DataLoader>& whole, const Context& context)
    : context_(&context), own_(whole), is_sharded_(!context.ranks().is_alone() && !whole->is_per_rank()) {
  if (is_sharded_) {
    own_ = shard_loader(whole, context.ranks().rank(), context.ranks().size());
  }
}

EpochSize RankLoader::epoch_size() const {
  // A loader that knows which sample is in which batch has counted them.
  const bool is_exact = dynamic_cast<const SampleOrigin*>(own_.get()) != nullptr;
  return {.batches = own_->num_batches(), .samples = own_->num_samples(), .is_exact = is_exact};
}

TensorDict RankLoader::shuffle_rng() const {
  const at::Device device = is_sharded_ ? at::kCPU : device_of(context_->model());
  const TensorDict own = context_->args().manage_global_rng ? capture_global_rng(device) : TensorDict();
  return is_sharded_ ? context_->ranks().gather("opening a loader", {.tensors = own}).front().tensors : own;
}

BatchReader RankLoader::open(int64_t epoch, int64_t batches_done, const TensorDict& rng) const {
  if (batches_done == 0 && (!is_sharded_ || context_->ranks().is_main())) {
    return own_->open(
        epoch);  // `rng` is this rank's present state, and training goes on from where the loader leaves it.
  }
  const ScopeExit own_rng = context_->preserve_global_rng();
  restore_global_rng(context_->args().manage_global_rng ? rng : TensorDict(), device_of(context_->model()));
  return own_->open_at(epoch, batches_done);
}

std::shared_ptr<DataLoader> read_train_sample(const std::shared_ptr<DataLoader>& loader, const Context& context) {
  if (!loader) {
    return nullptr;
  }
  const TrainingArguments& args = context.args();
  const Ranks& ranks = context.ranks();
  const ScopeExit rng = context.preserve_global_rng();
  if (args.manage_global_rng) {  // A loader that shuffles with it must give one order, on every rank and every call.
    const auto seed = static_cast<uint64_t>(args.data_seed.value_or(args.seed));
    restore_global_rng({{"cpu", new_cpu_generator(seed).get_state()}}, at::kCPU);
  }
  const RankLoader own(loader, context);
  const int64_t turns =
      std::min(((args.eval_steps_on_train_set - 1) / ranks.size()) + 1, own.loader().num_batches().value_or(INT64_MAX));
  const BatchReader next = own.loader().open(0);
  std::vector<Batch> batches;
  for (int64_t turn = 0; turn < turns; ++turn) {
    const std::optional<Batch> batch = next();
    if (!batch) {
      break;
    }
    if ((turn * ranks.size()) + ranks.rank() < args.eval_steps_on_train_set) {
      batches.push_back(copy_of_batch(*batch));
    }
  }
  return marked_per_rank(batch_loader(std::move(batches)));
}

}  // namespace stoker
