#pragma once

#include <string>
#include <vector>

#include <stoker/core/json_object.h>
#include <stoker/core/training_arguments.h>
#include <stoker/optim/scheduler.h>

#include "train/progress.h"

namespace stoker {

struct EvaluationUse {
  /// Whether evaluations choose the final model, the learning rate or the end.
  bool steer_the_run = false;
  /// Whether the saved run had reached its planned end, and so made an evaluation that a longer one might not have.
  bool was_at_its_end = false;
  /// Whether the watched metric is one of the model's scalars, so that each training log counts as an evaluation.
  bool are_training_logs = false;
};

/// What decides a run's result beside its state: the arguments, the size of the data and the learning rates so far.
struct RunSettings {
  const TrainingArguments& args;
  const JsonObject& users_own;
  const TrainerState& state;
  const EpochSize& epoch_size;
  const Scheduler& scheduler;
  int64_t world_size;
  at::DeviceType device_type;
  /// This is the fingerprint of the training files that the ranks share, if there are any.
  std::string train_files;

  /// Leaves out the paths, so that a checkpoint can be moved and shared.
  JsonObject to_json() const;
  /// Returns each difference from `saved` that would make a resumed run end otherwise than an unbroken one, with both
  /// values. The scheduler must have its saved state already.
  std::vector<std::string> differences_from(const JsonObject& saved, const EvaluationUse& use) const;
};

}  // namespace stoker
