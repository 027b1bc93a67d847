#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <stoker/train/search.h>

namespace stoker {

/// Holds what a study knows of one trial. It is kept in the trial's folder as trial.json.
struct TrialRecord {
  TrialResult result{};
  /// Holds the metric at each rung of successive halving that the trial has reached.
  std::vector<double> rungs{};
  /// The trial has been started this often from the checkpoint of this step, and its process has died each time.
  int64_t starts = 0;
  int64_t start_step = 0;

  void write() const;
  /// Returns nothing if the folder is not a trial's.
  static std::optional<TrialRecord> read(const std::filesystem::path& folder);
};

}  // namespace stoker
