#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "checkpoint/contents.h"
#include "nn/state/finite_weights.h"
#include "train/callback_list.h"
#include "train/checkpointing/best_model.h"
#include "train/checkpointing/run_settings.h"
#include "train/context.h"
#include "train/step/batch_splitter.h"
#include "train/step/optimizer_set.h"
#include "train/step/train_metrics.h"

namespace stoker {

inline constexpr const char* kProgressPart = "run";
inline constexpr const char* kSchedulerPart = "scheduler";
inline constexpr const char* kGlobalRngPart = "global_rng";
inline constexpr const char* kScalerPart = "grad_scaler";
inline constexpr const char* kTrainablePart = "trainable";
inline constexpr const char* kBuffersPart = "buffers";
inline constexpr const char* kResumeSettingsPart = "resume_settings";
inline constexpr const char* kCallbackPartPrefix = "callback/";
inline constexpr const char* kUserPartPrefix = "user/";

/// An object whose state goes into checkpoints, under a name that is part of their format.
struct SavedPart {
  /// An optional part, such as a callback, is saved only where it has state, and a checkpoint may lack it.
  enum class Kind : uint8_t { Loop, Optimizer, Optional, User };

  std::string name;
  Kind kind;
  std::shared_ptr<Stateful> stateful;

  /// An optimizer that cannot save is an `ArgumentError`. A user's own exception passes unchanged.
  SavedState save() const;
};

bool is_empty(const SavedState& state);

/// Names everything that a checkpoint holds, so that the checkpointer knows no optimizer, scheduler or callback. It
/// owns only the state that the user has registered.
class NamedState {
 public:
  struct Owners {
    Progress& progress;
    TrainMetrics& metrics;
    BestModel& best_model;
    OptimizerSet& optimizers;
    BatchSplitter& splitter;
    const CallbackList& callbacks;
  };

  NamedState(const Context& context, const Owners& owners, const FiniteWeights& finite_weights)
      : context_(&context), owners_(owners), finite_weights_(&finite_weights) {}

  void register_state(const std::string& name, std::shared_ptr<Stateful> state);
  /// Forgets, when the scope ends, whatever is registered within it.
  [[nodiscard]] ScopeExit undo_registrations_afterwards() {
    return ScopeExit([this, before = registered_] { registered_ = before; });
  }

  std::vector<SavedPart> parts() const;
  RunSettings settings() const;
  /// Throws where the model or an optimizer cannot give its state, so that a run fails before its first step.
  void check_can_be_saved(bool with_optimizers) const;
  /// Collects a checkpoint from every rank. The result is complete only on rank 0.
  CheckpointContents gather(bool with_optimizers) const;
  /// Gives a checkpoint's state to each callback that had no `state_key` of its own when that was written, whichever
  /// compiler named its class.
  void rekey_callback_parts(std::map<std::string, SavedState>& parts) const;

 private:
  const Context* context_;
  Owners owners_;
  const FiniteWeights* finite_weights_;
  std::map<std::string, std::shared_ptr<Stateful>> registered_;
};

}  // namespace stoker
