#pragma once

#include <memory>

#include <stoker/data/loader.h>

namespace stoker {

struct TrainerCore;

/// This rank's share of the first `eval_steps_on_train_set` batches of the first epoch, held in memory. They are read
/// before training opens `loader`, since not every loader or stream can make two passes at once. Null
/// where `loader` is.
std::shared_ptr<DataLoader> read_train_sample(const TrainerCore& core, std::shared_ptr<DataLoader> loader);

}  // namespace stoker
