#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/platform/file_lock.h"
#include "train/search/search_plan.h"

namespace stoker {

/// Keeps a search's trials in a folder that several processes may share, or in memory if the folder's name is empty.
///
/// A process holds a lock on each trial that it runs, which ends with the process. So an unfinished trial without a
/// lock is one to resume. Another lock, on the whole study, is held only while files are read and written.
class Study {
 public:
  /// Throws if the folder has a study that was defined otherwise.
  explicit Study(const SearchPlan& plan);

  /// Takes an abandoned trial, or else a new one. Returns nothing if there is neither.
  std::optional<TrialRecord> claim();
  /// Returns whether every trial had ended at the last call.
  bool is_finished() const;
  /// Records the claimed trial's metric at the rungs that it has now reached. Returns whether it is pruned.
  bool report(TrialRecord& trial, int64_t evaluations, double value);
  /// Records the claimed trial as it is, and lets go of it.
  void release(TrialRecord trial);

  const std::vector<TrialRecord>& trials() const { return trials_; }

 private:
  using Lock = std::unique_ptr<platform::FileLock>;

  /// Waits for the study's lock, and reads what other processes have written.
  [[nodiscard]] Lock lock_and_read();
  void require_same_definition() const;
  void retry_if_all_failed();
  std::filesystem::path folder_of(size_t trial) const;
  bool try_to_hold(size_t trial);
  /// Returns false if the trial has killed too many processes, and has now failed.
  bool count_start(TrialRecord& trial) const;
  void store(const TrialRecord& trial);

  const SearchPlan* plan_;
  std::filesystem::path folder_;
  std::vector<TrialRecord> trials_;
  Lock held_;
};

}  // namespace stoker
