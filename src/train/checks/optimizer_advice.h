#pragma once

#include <stoker/train/trainer_config.h>

namespace stoker {

/// Logs what a user should know of the optimizer that `optim` has made: settings that suit it badly, and what it chose.
void advise_on_optimizer(const Optimizer& optimizer, const TrainerConfig& config, const Logger& logger);

}  // namespace stoker
