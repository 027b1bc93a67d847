#include "train/parallel/sharded_state.h"

#include <functional>

#include <fmt/format.h>

#include "train/parallel/broadcast.h"

namespace stoker {

ShardedState::ShardedState(const Ranks& ranks, Model& model, const TrainingArguments& args, at::Device device,
                           const Logger& logger)
    : DataParallel(ranks, model, args, device, logger),
      logger_(&logger),
      broadcast_(std::make_shared<FusedOptimizer::Broadcast>(std::bind_front(broadcast_tensors, std::ref(group())))) {}

void ShardedState::place_optimizer_state(const std::vector<NamedOptimizer>& optimizers) {
  for (const auto& [name, optimizer] : optimizers) {
    if (auto* own = dynamic_cast<FusedOptimizer*>(optimizer.get())) {
      own->shard(ranks(), broadcast_);
    } else {
      logger_->warn(fmt::format(
          "every rank keeps the whole state of '{}', since shard_optimizer_state is for Stoker's own optimizers",
          name));
    }
  }
}

}  // namespace stoker
