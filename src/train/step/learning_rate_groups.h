#pragma once

#include <vector>

#include <stoker/core/logger.h>
#include <stoker/core/training_arguments.h>
#include <stoker/optim/optimizer.h>

namespace stoker {

inline bool has_learning_rates_by_name(const TrainingArguments& args) {
  return !args.learning_rates.empty() || args.layerwise_lr_decay != 1;
}

/// Splits each group by the rates that `learning_rates` and `layerwise_lr_decay` give its parameters. A group at the
/// ordinary rate stays first, since the log, the schedulers and the learning-rate finder go by the first.
std::vector<ParameterGroup> with_learning_rates_by_name(const std::vector<ParameterGroup>& groups, const Model& model,
                                                        const TrainingArguments& args, const Logger& logger);

}  // namespace stoker
