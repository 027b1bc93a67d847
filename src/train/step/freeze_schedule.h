#pragma once

#include <memory>
#include <vector>

#include <stoker/core/logger.h>
#include <stoker/core/trainer_state.h>
#include <stoker/core/training_arguments.h>
#include <stoker/nn/module_model.h>

namespace stoker {

/// Freezes what `freeze` and `freeze_except` select, until the time to unfreeze it or the end of the run.
class FreezeSchedule {
 public:
  /// Construct it before the optimizers, so that they keep no state for what is frozen.
  FreezeSchedule(const Model& model, const TrainingArguments& args, const Logger& logger);
  FreezeSchedule(const FreezeSchedule&) = delete;
  FreezeSchedule& operator=(const FreezeSchedule&) = delete;
  ~FreezeSchedule() { unfreeze(); }

  /// Call it as a step begins.
  void unfreeze_if_due(const TrainerState& state);
  /// Puts the frozen batch norms in evaluation mode. Call it whenever the model may have entered training mode.
  void hold_statistics() const;
  /// Returns the parameters that it has frozen, and not yet unfrozen.
  const std::vector<at::Tensor>& parameters() const { return parameters_; }

 private:
  void unfreeze();

  const Model* model_;
  const TrainingArguments* args_;
  std::vector<at::Tensor> parameters_;
  std::vector<std::shared_ptr<torch::nn::Module>> norms_;
};

}  // namespace stoker
