#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include <stoker/core/logger.h>

namespace stoker {

struct CheckpointInfo {
  /// The steps of all runs of the Trainer that wrote it.
  int64_t total_steps = 0;
  /// Which of that Trainer's runs wrote it, from 0.
  int64_t run_index = 0;
};

/// Checks every file's size and checksum. Throws an `IoError` that says what is wrong, or a `NewerFormatError`.
CheckpointInfo verify_checkpoint(const std::filesystem::path& checkpoint);

/// The whole `checkpoint-N` in `folder` with the highest N, if there is one. It warns of each higher one that is not
/// whole, and throws where it meets a newer format, rather than pass over another release's work.
std::optional<std::filesystem::path> get_last_checkpoint(const std::filesystem::path& folder,
                                                         const Logger& logger = Logger());

}  // namespace stoker
