#include "train/checkpointer.h"

#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>

#include "checkpoint/layout.h"
#include "core/rethrow.h"
#include "train/run_settings.h"
#include "train/saved_parts.h"
#include "train/trainer_core.h"

namespace stoker {
namespace {

CheckpointContents gather(TrainerCore& core, bool with_optimizers) {
  CheckpointContents contents{.weights = state_dict(*core.config.model),
                              .trainer_state = core.state,
                              .settings = RunSettings::of(core).to_json()};
  for (const SavedPart& part : saved_parts(core)) {
    if (part.kind == SavedPart::Kind::Optimizer && !with_optimizers) {
      continue;
    }
    SavedState state = part.save();
    if (part.kind != SavedPart::Kind::Callback || !state.values.empty() || !state.tensors.empty()) {
      contents.parts.emplace(part.name, std::move(state));
    }
  }
  return contents;
}

}  // namespace

Checkpointer::Checkpointer(TrainerCore& core)
    : core_(&core),
      store_(core.config.args.output_dir, core.config.args.save_total_limit),
      with_optimizers_(!core.config.args.save_only_model) {}

Checkpointer::~Checkpointer() {
  try {
    if (store_.is_saving()) {
      store_.collect();
    }
  } catch (...) {
    core_->logger.log(LogLevel::Error, current_error_message());
  }
}

void Checkpointer::check_folder_is_free() const {
  if (core_->config.args.overwrite_output_dir) {
    return;
  }
  if (const auto others = layout::list_checkpoints(store_.folder()); !others.empty()) {
    throw ArgumentError(fmt::format(
        "'{}' holds another run's checkpoints, up to {}; set resume_from_checkpoint to auto to go on with that run, "
        "choose another output_dir, or set overwrite_output_dir to delete them",
        store_.folder().string(), others.rbegin()->second.filename().string()));
  }
}

void Checkpointer::take_over_folder() {
  check_folder_is_free();
  store_.remove_all();
  core_->folder = {.is_own = true};
}

void Checkpointer::check_state_can_be_saved() const {
  for (const SavedPart& part : saved_parts(*core_)) {
    if (part.kind == SavedPart::Kind::Optimizer && with_optimizers_) {
      part.save();
    }
  }
}

CheckpointContents Checkpointer::prepare_save() {
  wait();  // So that there is never more than one copy in memory.
  if (const std::optional<int64_t> step = std::exchange(core_->folder.stale_after, std::nullopt)) {
    store_.set_aside_after(*step, core_->logger);
  }
  TrainerState& state = core_->state;
  if (state.best_global_step == state.global_step) {
    state.best_model_checkpoint = layout::checkpoint_name(state.total_steps());
  }
  return gather(*core_, with_optimizers_);
}

void Checkpointer::save_step() {
  const int64_t step = core_->state.total_steps();
  if (core_->folder.last_saved == step) {
    return;
  }
  if (core_->config.args.save_in_background) {
    CheckpointContents contents = prepare_save();
    store_.save_in_background(std::move(contents), core_->folder.keep_through);
  } else {
    save_now();
  }
  core_->folder.last_saved = step;
}

std::filesystem::path Checkpointer::save_now() {
  std::filesystem::path checkpoint;
  try {
    const CheckpointContents contents = prepare_save();
    checkpoint = store_.save(contents, core_->folder.keep_through);
  } catch (...) {
    note_failed_save();
    throw;
  }
  announce(checkpoint);
  return checkpoint;
}

void Checkpointer::save_apart(TrainerCore& core, const std::filesystem::path& checkpoint) {
  gather(core, !core.config.args.save_only_model).write(checkpoint);
}

void Checkpointer::note_failed_save() const {
  core_->folder.last_saved = -1;
  core_->folder.keep_through = core_->state.total_steps();
}

void Checkpointer::save_what_can_be_saved() {
  try {
    check_state_can_be_saved();
  } catch (const ArgumentError& error) {
    core_->logger.warn(error.what());
    with_optimizers_ = false;
  }
  save_step();
  wait();
}

void Checkpointer::poll() {
  if (store_.is_ready_to_collect()) {
    wait();
  }
}

void Checkpointer::wait() {
  if (!store_.is_saving()) {
    return;
  }
  std::filesystem::path checkpoint;
  try {
    checkpoint = store_.collect();
  } catch (...) {
    note_failed_save();
    throw;
  }
  announce(checkpoint);
}

void Checkpointer::announce(const std::filesystem::path& checkpoint) const {
  const ScopeExit rng = core_->shield_global_rng();  // A resumed run does not repeat this event.
  core_->notify(&Callback::on_save, checkpoint);
}

}  // namespace stoker
