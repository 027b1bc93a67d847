#include "checkpoint/store.h"

#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "checkpoint/layout.h"
#include "checkpoint/manifest.h"
#include "io/files/atomic_folder.h"
#include "io/files/file.h"

namespace stoker {

CheckpointStore::CheckpointStore(std::filesystem::path folder, std::optional<int64_t> limit)
    : folder_(std::move(folder)), limit_(limit), lock_(folder_) {
  recover_interrupted_writes(folder_);
}

std::filesystem::path CheckpointStore::save(const CheckpointContents& contents, int64_t keep_through) const {
  const TrainerState& state = contents.trainer_state;
  std::filesystem::path checkpoint = folder_ / layout::checkpoint_name(state.total_steps());
  require_lock();
  const auto earlier = layout::list_checkpoints(folder_);
  contents.write(checkpoint, earlier.empty() ? std::filesystem::path() : earlier.rbegin()->second);
  rotate(keep_through, state.total_steps(), state.best_model_checkpoint);
  return checkpoint;
}

void CheckpointStore::require_lock() const {
  if (!holds_lock()) {
    throw IoError(fmt::format(
        "this run has lost its lock on '{}': the folder was deleted or replaced, and another run has used it since",
        to_utf8(folder_)));
  }
}

void CheckpointStore::save_in_background(CheckpointContents contents, int64_t keep_through) {
  contents.detach_from_training();
  pending_ = std::async(std::launch::async, [this, keep_through, contents = std::move(contents)]() mutable {
    return save(std::exchange(contents, {}), keep_through);  // Frees the copy as soon as it is written.
  });
}

bool CheckpointStore::is_ready_to_collect() const {
  return is_saving() && pending_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void CheckpointStore::rotate(int64_t keep_through, int64_t newest, const std::optional<std::string>& best) const {
  if (!limit_) {
    return;
  }
  auto own = layout::list_checkpoints(folder_);
  std::erase_if(own, [&](const auto& entry) {
    return entry.first <= keep_through || entry.first > newest || !path_exists(entry.second / Manifest::kFileName);
  });
  int64_t excess = std::ssize(own) - *limit_;
  for (const auto& [step, checkpoint] : own) {
    if (excess > 0 && step != newest && to_utf8(checkpoint.filename()) != best) {
      remove_folder_unless_in_use(checkpoint);  // If it is in use, the next rotation finds it again.
      --excess;
    }
  }
}

void CheckpointStore::remove_all() const {
  for (const auto& [step, checkpoint] : layout::list_checkpoints(folder_)) {
    remove_folder_atomically(checkpoint);
  }
}

void CheckpointStore::set_aside_after(int64_t total_steps, const Logger& logger) const {
  require_lock();
  for (const auto& [step, checkpoint] : layout::list_checkpoints(folder_)) {
    if (step <= total_steps) {
      continue;
    }
    std::filesystem::path aside = std::filesystem::path(checkpoint) += ".set-aside";
    for (int attempt = 2; path_exists(aside); ++attempt) {
      aside.replace_extension(fmt::format(".set-aside-{}", attempt));
    }
    rename_durably(checkpoint, aside);
    logger.warn(fmt::format("'{}' is ahead of this run, and is now '{}'", to_utf8(checkpoint), to_utf8(aside)));
  }
}

}  // namespace stoker
