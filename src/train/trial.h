#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <stoker/train/trainer.h>

namespace stoker {

/// A run that leaves no trace in its Trainer.
struct Trial {
  /// Changes the Trainer's config for this run, which already neither resumes, uploads nor has a time limit.
  std::function<void(TrainerConfig&)> adjust{};
  /// In place of the Trainer's.
  std::vector<std::shared_ptr<Callback>> callbacks{};
  std::optional<int64_t> max_evaluation_batches{};
};

/// Trains with fresh optimizers, and afterwards puts back the weights, the random generators and all else that has
/// the state protocol, also where the run throws. Only what `pre_train_callback` did stays.
TrainOutput run_trial(Trainer& trainer, const Trial& trial);

}  // namespace stoker
