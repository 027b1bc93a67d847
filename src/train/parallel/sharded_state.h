#pragma once

#include <memory>
#include <vector>

#include "optim/fused_optimizer.h"
#include "train/parallel/data_parallel.h"

namespace stoker {

/// ZeRO stage 1: gradients are all-reduced as under DDP, but each rank keeps the optimizer state of only a part of the
/// weights. It updates that part, and broadcasts it to the others.
class ShardedState final : public DataParallel {
 public:
  ShardedState(const Ranks& ranks, Model& model, const TrainingArguments& args, at::Device device,
               const Logger& logger);

  void place_optimizer_state(const std::vector<NamedOptimizer>& optimizers) override;

 private:
  const Logger* logger_;
  /// The optimizers outlive the run and its process group, so they hold this weakly.
  std::shared_ptr<const FusedOptimizer::Broadcast> broadcast_;
};

}  // namespace stoker
