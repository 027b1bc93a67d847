#include "train/checkpointing/checkpointer.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>
#include <stoker/io/safetensors.h>

#include "checkpoint/layout.h"
#include "core/messages/rethrow.h"
#include "core/tensors/tensor_encoding.h"
#include "io/files/file.h"

namespace stoker {
namespace {

bool has_the_weights_of(const std::filesystem::path& checkpoint, const Model& model) {
  const TensorDict saved = load_safetensors(checkpoint / layout::kWeights).tensors;
  const TensorDict present = state_dict(model);
  return saved.size() == present.size() && std::ranges::all_of(present, [&](const TensorDict::Entry& entry) {
           const at::Tensor other = saved.find(entry.first);
           return other.defined() && are_identical(other, entry.second);
         });
}

}  // namespace

ScopeExit Checkpointer::open() {
  if (is_open_ || folder().empty()) {
    return ScopeExit({});
  }
  const TrainingArguments& args = context_->args();
  context_->ranks().on_main("opening output_dir",
                            [&] { store_ = std::make_unique<CheckpointStore>(folder(), args.save_total_limit); });
  is_open_ = true;
  with_optimizers_ = !args.save_only_model;
  return ScopeExit([this] { close(); });
}

void Checkpointer::close() noexcept {
  try {
    if (store_ && store_->is_saving()) {
      store_->collect();
    }
  } catch (...) {
    context_->logger().log(LogLevel::Error, current_error_message());
  }
  store_.reset();
  in_background_.reset();
  is_open_ = false;
}

bool Checkpointer::saves_regularly() const {
  return is_open_ && context_->args().save_strategy != IntervalStrategy::No;
}

bool Checkpointer::belongs_to_another_run(const std::optional<std::filesystem::path>& resumed) const {
  return is_open_ && !(resumed ? layout::is_checkpoint_of(folder(), *resumed) : history_.is_own);
}

void Checkpointer::check_folder_is_free(const std::optional<std::filesystem::path>& resumed) const {
  if (!belongs_to_another_run(resumed) || context_->args().overwrite_output_dir) {
    return;
  }
  context_->ranks().on_main("checking output_dir", [this] {
    if (is_file(folder() / layout::kStudy) && is_folder(folder() / "trial-0")) {
      throw ArgumentError(
          fmt::format("'{}' holds a search; choose another output_dir for a single run", to_utf8(folder())));
    }
    if (const auto others = layout::list_checkpoints(folder()); !others.empty()) {
      throw ArgumentError(fmt::format(
          "'{}' holds another run's checkpoints, up to {}; set resume_from_checkpoint to auto to go on with that run, "
          "choose another output_dir, or set overwrite_output_dir to delete them",
          to_utf8(folder()), to_utf8(others.rbegin()->second.filename())));
    }
  });
}

void Checkpointer::take_folder(const std::optional<std::filesystem::path>& resumed) {
  if (belongs_to_another_run(resumed)) {
    check_folder_is_free(resumed);
    context_->ranks().on_main("clearing output_dir", [this] { store_->remove_all(); });
    history_ = {.is_own = true};
  } else if (is_open_ && resumed) {
    if (context_->args().overwrite_output_dir) {
      context_->logger().warn(
          "overwrite_output_dir has no effect, since the run resumes; set resume_from_checkpoint to none to start "
          "afresh");
    }
    history_ = {.is_own = true, .stale_after = state_->total_steps(), .last_saved = state_->total_steps()};
  }
}

std::optional<int64_t> Checkpointer::continue_series_of(const std::filesystem::path& checkpoint) {
  if (history_.is_own || !layout::is_checkpoint_of(folder(), checkpoint)) {
    return std::nullopt;
  }
  const int64_t highest = layout::list_checkpoints(folder()).rbegin()->first;
  history_ = {.is_own = true, .last_saved = highest, .keep_through = highest};
  return highest;
}

std::filesystem::path Checkpointer::path_of_this_step() const {
  return folder() / layout::checkpoint_name(state_->total_steps());
}

void Checkpointer::save_step() {
  if (!is_open_ || has_saved_this_step()) {
    return;
  }
  if (context_->args().save_in_background) {
    CheckpointContents contents = prepare_save();
    context_->ranks().on_main("starting a save",
                              [&] { store_->save_in_background(std::move(contents), history_.keep_through); });
    in_background_ = path_of_this_step();
    history_.last_saved = state_->total_steps();
    return;
  }
  write_now();
  history_.last_saved = state_->total_steps();
  announce(path_of_this_step());
}

std::filesystem::path Checkpointer::save_on_request(const std::filesystem::path& path) {
  if (!path.empty()) {
    context_->ranks().on_main("checking the checkpoint's path", [&] {
      if (path_exists(path)) {
        throw ArgumentError(fmt::format("save_checkpoint will not replace '{}'; give a new folder", to_utf8(path)));
      }
    });
    write_apart((path / "").parent_path());
    return path;
  }
  if (folder().empty()) {
    throw ArgumentError("save_checkpoint needs a path, since output_dir is empty");
  }
  if (!has_final_checkpoint()) {
    const ScopeExit lock = open();
    write_now();
    announce(path_of_this_step());
  }
  return path_of_this_step();
}

/// A finished run's last checkpoint is never replaced, since the model may hold the best weights by now.
bool Checkpointer::has_final_checkpoint() const {
  const bool is_of_a_finished_run = (!is_open_ || state_->global_step == 0) && has_saved_this_step();
  const JsonObject found = context_->ranks().ask_main("looking for this step's checkpoint", [&]() -> JsonObject {
    const bool exists = is_of_a_finished_run && path_exists(path_of_this_step());
    if (exists && !has_the_weights_of(path_of_this_step(), context_->model())) {
      throw ArgumentError(
          fmt::format("'{}' holds this step with other weights, and is kept; give save_checkpoint a path",
                      to_utf8(path_of_this_step())));
    }
    return {{"exists", exists}};
  });
  return found.get<bool>("exists");
}

void Checkpointer::save_on_interruption() {
  try {
    named_state_->check_can_be_saved(with_optimizers_);
  } catch (const ArgumentError& error) {
    context_->logger().warn(error.what());
    with_optimizers_ = false;
  }
  save_step();
  wait();
}

std::filesystem::path Checkpointer::save_after_failure() {
  if (has_lost_lock()) {
    std::filesystem::path rescued = folder() / ("rescued-" + layout::checkpoint_name(state_->total_steps()));
    write_apart(rescued);
    return rescued;
  }
  history_.keep_through = state_->total_steps();
  save_on_interruption();
  return path_of_this_step();
}

CheckpointContents Checkpointer::prepare_save() {
  wait();  // There is never more than one copy in memory.
  if (const std::optional<int64_t> step = std::exchange(history_.stale_after, std::nullopt)) {
    context_->ranks().on_main("setting later checkpoints aside",
                              [&] { store_->set_aside_after(*step, context_->logger()); });
  }
  best_model_->note_checkpoint();
  return named_state_->gather(with_optimizers_);
}

void Checkpointer::write_now() {
  try {
    const CheckpointContents contents = prepare_save();
    context_->ranks().on_main("saving a checkpoint", [&] { store_->save(contents, history_.keep_through); });
  } catch (...) {
    note_failed_save();
    throw;
  }
}

void Checkpointer::write_apart(const std::filesystem::path& checkpoint) const {
  const CheckpointContents contents = named_state_->gather(!context_->args().save_only_model);
  context_->ranks().on_main("saving a checkpoint", [&] { contents.write(checkpoint); });
}

void Checkpointer::note_failed_save() {
  history_.last_saved = -1;
  history_.keep_through = state_->total_steps();
}

void Checkpointer::wait() {
  const std::optional<std::filesystem::path> checkpoint = std::exchange(in_background_, std::nullopt);
  if (!checkpoint) {
    return;
  }
  try {
    context_->ranks().on_main("saving a checkpoint", [this] { store_->collect(); });
  } catch (...) {
    note_failed_save();
    throw;
  }
  announce(*checkpoint);
}

void Checkpointer::require_lock() const {
  if (is_open_) {
    context_->ranks().on_main("checking the lock on output_dir", [this] { store_->require_lock(); });
  }
}

void Checkpointer::announce(const std::filesystem::path& checkpoint) const {
  const ScopeExit rng = context_->preserve_global_rng();  // A resumed run does not repeat this event.
  callbacks_->notify(&Callback::on_save, checkpoint);
}

}  // namespace stoker
