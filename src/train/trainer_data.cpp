#include <stoker/core/error.h>
#include <stoker/train/trainer.h>

namespace stoker {
namespace {

LoaderOptions common_options(const TrainingArguments& args) {
  return {.seed = static_cast<uint64_t>(args.data_seed.value_or(args.seed)),
          .num_workers = args.dataloader_num_workers,
          .prefetch_factor = args.dataloader_prefetch_factor};
}

std::shared_ptr<DataLoader> loader_for(const DataSource& source, const LoaderOptions& options) {
  if (source.loader()) {
    return source.loader();
  }
  return source.dataset() ? make_loader(source.dataset(), options) : make_loader(source.stream(), options);
}

std::shared_ptr<DataLoader> in_order_loader(const DataSource& source, const TrainerConfig& config) {
  LoaderOptions options = common_options(config.args);
  options.batch_size = config.args.per_device_eval_batch_size;
  options.collator = config.eval_data_collator ? config.eval_data_collator : config.data_collator;
  return loader_for(source, options);
}

}  // namespace

std::shared_ptr<DataLoader> Trainer::get_train_dataloader() {
  DataSource source = config().train_dataset;
  if (!source) {
    throw ArgumentError("train needs a train_dataset; set it, or push batches through begin");
  }
  if (source.stream() && args().shuffle_buffer_size > 0) {
    source = shuffled(source.stream(), args().shuffle_buffer_size);
  }
  LoaderOptions options = common_options(args());
  options.batch_size = args().per_device_train_batch_size;
  options.shuffle = source.dataset() && args().train_sampling_strategy == SamplingStrategy::Random;
  options.drop_last = args().dataloader_drop_last;
  options.group_by_length = args().group_by_length;
  options.length_name = args().length_column_name;
  options.collator = config().data_collator;
  return loader_for(source, options);
}

std::shared_ptr<DataLoader> Trainer::get_eval_dataloader(const DataSource& dataset) {
  if (!dataset) {
    throw ArgumentError("there is no data to evaluate; set eval_dataset, or set eval_strategy to no");
  }
  return in_order_loader(dataset, config());
}

std::shared_ptr<DataLoader> Trainer::get_test_dataloader(const DataSource& dataset) {
  if (!dataset) {
    throw ArgumentError("predict was given no data");
  }
  return in_order_loader(dataset, config());
}

}  // namespace stoker
