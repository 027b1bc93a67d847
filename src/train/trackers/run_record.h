#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "train/trackers/logged_curves.h"

namespace stoker {

enum class RunStatus : uint8_t { Evaluated, Running, Finished, Interrupted, Failed, Pruned };
inline constexpr std::array kRunStatusNames = {"evaluated", "running", "finished", "interrupted", "failed", "pruned"};

inline const char* name_of(RunStatus status) {
  return kRunStatusNames.at(static_cast<size_t>(status));
}

/// Holds what a comparison needs of a run. It is kept in `output_dir` as run.json.
struct RunRecord {
  RunStatus status = RunStatus::Finished;
  std::string stop_message{};
  int64_t step = 0;
  JsonObject settings{};
  Curves curves{};
  /// Names the metric for the best model, if the run had one.
  std::string watched_metric{};
  /// Holds the last value of each curve, and over those the contents of all_results.json. They are not in run.json.
  Metrics results{};

  void write(const std::filesystem::path& folder) const;
  /// Returns nothing if the folder is not a run's. Without a run.json, it reads the trainer_state.json there or in the
  /// newest checkpoint.
  static std::optional<RunRecord> read(const std::filesystem::path& folder);
};

}  // namespace stoker
