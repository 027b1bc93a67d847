#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <stoker/checkpoint/checkpoint.h>
#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>

#include "checkpoint/layout.h"
#include "core/rethrow.h"
#include "train/batch_prep.h"
#include "train/saved_parts.h"
#include "train/trainer_core.h"

namespace stoker {

std::filesystem::path Trainer::save_checkpoint() {
  if (args().output_dir.empty()) {
    throw ArgumentError("save_checkpoint needs an output_dir");
  }
  if (!impl_->progress || optimizers().empty()) {
    throw ArgumentError("there is no run to save yet; save_model writes the weights alone");
  }
  if (impl_->progress->in_step) {
    throw ArgumentError("save_checkpoint cannot save half a step; call it between steps, or set control.should_save");
  }
  const CallScope call(args().num_threads);
  if (impl_->checkpointer != nullptr) {
    return impl_->checkpointer->save_now();
  }
  Checkpointer between_runs(*impl_);
  between_runs.take_over_folder();
  return between_runs.save_now();
}

void Trainer::register_state(const std::string& name, std::shared_ptr<Stateful> state) {
  if (!state || name.empty() || !impl_->registered_state.emplace(name, std::move(state)).second) {
    throw ArgumentError(
        fmt::format("register_state needs state that is not null, under a new name, but was given '{}'", name));
  }
}

void Trainer::load_model_trainer_states_from_checkpoint(const std::filesystem::path& checkpoint) {
  if (impl_->has_live_run) {
    throw ArgumentError("a checkpoint cannot be loaded while a run is under way");
  }
  const CallScope call(args().num_threads);
  verify_checkpoint(checkpoint);
  CheckpointContents contents = CheckpointContents::read(checkpoint);
  try {
    load_state_dict(model(), contents.weights);
  } catch (const ModelError&) {
    rethrow_as<ModelError>(fmt::format("loading '{}'", checkpoint.string()));
  }
  if (args().manage_global_rng && contents.parts.contains(kGlobalRngPart)) {
    restore_global_rng(contents.parts[kGlobalRngPart].tensors, device_of(model()));
    impl_->keeps_global_rng = true;
  }
  impl_->optimization.reset_optimizers();
  impl_->optimization.reset_scheduler();

  // Going on from a checkpoint of the output folder is no stranger's run: later ones are numbered after those there.
  if (std::error_code ignored;
      !impl_->folder.is_own && std::filesystem::equivalent(checkpoint / "..", args().output_dir, ignored)) {
    const auto present = layout::list_checkpoints(args().output_dir);
    impl_->folder.is_own = true;
    impl_->state.past_steps = present.empty() ? 0 : present.rbegin()->first;
  }
}

}  // namespace stoker
