#pragma once

#include <memory>
#include <set>
#include <string>

#include "train/search/study.h"

namespace stoker {

/// Holds the trial that this process has claimed.
class RunningTrial final : public Trial {
 public:
  RunningTrial(TrialRecord record, Study& study, const SearchPlan& plan);
  RunningTrial(const RunningTrial&) = delete;
  RunningTrial& operator=(const RunningTrial&) = delete;
  ~RunningTrial() override;

  int64_t number() const override { return record_.result.number; }
  const TrainingArguments& args() const override { return args_; }
  std::shared_ptr<Callback> callback() override;
  bool should_prune(int64_t evaluations, double value) override;

  TrialRecord& record() { return record_; }
  bool is_pruned() const { return record_.result.state == TrialState::Pruned; }
  bool is_interrupted() const { return is_interrupted_; }
  /// Returns the names of the user's own values that `get` was never asked for, and that are no flags.
  std::vector<std::string> unread_names() const;

 private:
  class Watcher;

  const JsonObject& values_with(std::string_view name) override;

  TrialRecord record_;
  Study* study_;
  const SearchPlan* plan_;
  TrainingArguments args_;
  std::shared_ptr<Watcher> watcher_;
  std::set<std::string, std::less<>> read_names_;
  bool is_interrupted_ = false;
};

}  // namespace stoker
