#pragma once

#include <cstdint>
#include <optional>

#include <stoker/core/stateful.h>

#include "train/run_tally.h"

namespace stoker {

/// An epoch's length, as far as it is known.
struct EpochSize {
  std::optional<int64_t> batches{};
  std::optional<int64_t> samples{};
};

/// An evaluation, with the step that it was made at.
struct Evaluation {
  int64_t step = -1;
  Metrics metrics{};
};

/// All that a run needs to go on from a step, beyond what trainer_state.json holds.
struct RunProgress : Stateful {
  RunProgress(TrainerState& state, TrainerControl& control, int64_t max_epoch_losses)
      : tally(max_epoch_losses), state_(&state), control_(&control) {}

  void save_state(SavedState& saved) const override;
  void load_state(const SavedState& saved) override;

  EpochSize epoch_size;
  /// Epochs begun by earlier runs, so that this one gets other orders of the data.
  int64_t past_epochs = 0;
  int64_t epochs_done = 0;
  int64_t batches_in_epoch = 0;
  bool in_epoch = false;
  /// A run that ends inside an epoch reports that epoch's end, but keeps its place in case it is resumed for longer.
  bool epoch_end_reported = false;
  bool stopped_by_callback = false;
  /// A host's loader may shuffle with the global generator, so a resumed run opens it from the same state.
  TensorDict rng_at_epoch_start;
  RunTally tally;
  Evaluation latest;
  Evaluation best;
  /// Only where no checkpoints are written.
  TensorDict best_weights;
  /// True from `on_step_begin` until the step is counted, when nothing whole could be saved.
  bool in_step = false;

 private:
  TrainerState* state_;
  TrainerControl* control_;
};

}  // namespace stoker
