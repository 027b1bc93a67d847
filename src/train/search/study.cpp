#include "train/search/study.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include <stoker/io/text_file.h>

#include "checkpoint/layout.h"
#include "core/json/json_values.h"
#include "core/messages/text.h"
#include "io/files/file.h"
#include "io/files/json_file.h"

namespace stoker {
namespace {

constexpr int64_t kMaxStartsWithoutProgress = 5;

std::unique_ptr<platform::FileLock> try_lock_in(const std::filesystem::path& folder, const char* name) {
  std::error_code error;
  auto lock = platform::FileLock::try_lock(folder / name, error);
  if (error) {
    fail_on_file("lock", folder, error);
  }
  return lock;
}

bool has_ended(const TrialRecord& trial) {
  return trial.result.state != TrialState::Unfinished;
}

}  // namespace

Study::Study(const SearchPlan& plan) : plan_(&plan), folder_(plan.options().args.output_dir) {
  if (folder_.empty()) {
    return;
  }
  make_writable_folder(folder_);
  if (!is_file(folder_ / layout::kStudy) &&
      (is_file(folder_ / "run.json") || !layout::list_checkpoints(folder_).empty())) {
    throw ArgumentError(
        fmt::format("'{}' holds a single run; choose another output_dir for the search", to_utf8(folder_)));
  }
  const Lock lock = lock_and_read();
  retry_if_all_failed();
  if (!trials_.empty()) {
    require_same_definition();
  }
  write_text_file(folder_ / layout::kStudy, dump_json(plan.definition().json(), 2) + "\n");
}

/// A mistake in the setup fails every trial, and must not use the study up.
void Study::retry_if_all_failed() {
  const auto has_failed = [](const TrialRecord& trial) { return trial.result.state == TrialState::Failed; };
  if (trials_.empty() || !std::ranges::all_of(trials_, has_failed)) {
    return;
  }
  int attempt = 1;
  while (path_exists(folder_ / fmt::format("failed-{}", attempt))) {
    ++attempt;
  }
  const std::filesystem::path aside = folder_ / fmt::format("failed-{}", attempt);
  make_writable_folder(aside);
  for (; !trials_.empty(); trials_.pop_back()) {
    const std::filesystem::path trial = folder_of(trials_.size() - 1);
    rename_durably(trial, aside / trial.filename());
  }
}

void Study::require_same_definition() const {
  const auto require_same = [&](const std::string& name, const nlohmann::json& before, const nlohmann::json& now,
                                const char* remedy) {
    if (before != now) {
      throw ArgumentError(
          fmt::format("the study in '{}' has {} {}, but this search has {}; undo that, {}or choose another output_dir",
                      to_utf8(folder_), name, shorten(dump_json(before)), shorten(dump_json(now)), remedy));
    }
  };
  const JsonObject saved = read_json_file(folder_ / layout::kStudy);
  const JsonObject own = plan_->definition();
  for (const auto& item : own.json().items()) {
    if (item.key() != "arguments") {
      require_same(item.key(), saved.json().value(item.key(), nlohmann::json()), item.value(), "");
    }
  }
  // An argument that an earlier release did not have is no difference.
  const nlohmann::json arguments = saved.json().value("arguments", nlohmann::json::object());
  for (const auto& item : own.json()["arguments"].items()) {
    if (!plan_->options().args.allow_inexact_resume && arguments.contains(item.key())) {
      require_same(item.key(), arguments[item.key()], item.value(), "set allow_inexact_resume, ");
    }
  }
}

Study::Lock Study::lock_and_read() {
  if (folder_.empty()) {
    return nullptr;
  }
  Lock lock;
  while (!(lock = try_lock_in(folder_, ".study-lock"))) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  for (size_t i = 0;; ++i) {
    if (i < trials_.size() && has_ended(trials_[i])) {
      continue;
    }
    std::optional<TrialRecord> trial = TrialRecord::read(folder_of(i));
    if (!trial) {
      if (i < trials_.size() || is_folder(folder_of(i + 1))) {
        throw IoError(fmt::format("the study has lost '{}/trial.json'; restore it, or choose another output_dir",
                                  to_utf8(folder_of(i))));
      }
      return lock;
    }
    trial->result.number = static_cast<int64_t>(i);
    (i < trials_.size() ? trials_[i] : trials_.emplace_back()) = *std::move(trial);
  }
}

std::filesystem::path Study::folder_of(size_t trial) const {
  return folder_.empty() ? folder_ : folder_ / fmt::format("trial-{}", trial);
}

bool Study::try_to_hold(size_t trial) {
  if (folder_.empty()) {
    return true;
  }
  make_writable_folder(folder_of(trial));
  held_ = try_lock_in(folder_of(trial), ".trial-lock");
  return held_ != nullptr;
}

std::optional<TrialRecord> Study::claim() {
  const Lock lock = lock_and_read();
  for (size_t i = 0; i < trials_.size(); ++i) {
    if (!has_ended(trials_[i]) && try_to_hold(i)) {
      TrialRecord trial = trials_[i];
      const bool may_start = count_start(trial);
      store(trial);
      if (may_start) {
        return trial;
      }
      held_.reset();
    }
  }
  if (std::ssize(trials_) >= plan_->n_trials() || !try_to_hold(trials_.size())) {
    return std::nullopt;
  }
  TrialRecord trial{.result = {.number = std::ssize(trials_),
                               .values = plan_->propose(trials_),
                               .output_dir = folder_of(trials_.size()).string()},
                    .starts = 1};
  trials_.emplace_back();
  store(trial);
  return trial;
}

bool Study::count_start(TrialRecord& trial) const {
  const auto checkpoints = layout::list_checkpoints(folder_of(static_cast<size_t>(trial.result.number)));
  const int64_t step = checkpoints.empty() ? 0 : checkpoints.rbegin()->first;
  trial.starts = std::exchange(trial.start_step, step) == step ? trial.starts + 1 : 1;
  if (trial.starts > kMaxStartsWithoutProgress) {
    trial.result.state = TrialState::Failed;
    trial.result.error = fmt::format("its process died {} times without a new checkpoint", kMaxStartsWithoutProgress);
  }
  return !has_ended(trial);
}

bool Study::is_finished() const {
  return std::ssize(trials_) >= plan_->n_trials() && std::ranges::all_of(trials_, has_ended);
}

bool Study::report(TrialRecord& trial, int64_t evaluations, double value) {
  // A resumed trial passes rungs again, and their decisions stand.
  while (!has_ended(trial) && trial.rungs.size() < plan_->rungs_within(evaluations)) {
    const Lock lock = lock_and_read();
    trial.rungs.push_back(value);
    trials_[static_cast<size_t>(trial.result.number)] = trial;
    if (plan_->should_prune(trial, trials_)) {
      trial.result.state = TrialState::Pruned;
      trial.result.objective = value;
    }
    store(trial);
  }
  return has_ended(trial);
}

void Study::release(TrialRecord trial) {
  const Lock lock = lock_and_read();
  trial.starts = 0;
  store(trial);
  held_.reset();
}

void Study::store(const TrialRecord& trial) {
  if (!folder_.empty()) {
    trial.write();
  }
  trials_[static_cast<size_t>(trial.result.number)] = trial;
}

}  // namespace stoker
