#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <tuple>

#include <fmt/format.h>

#include <stoker/io/text_file.h>
#include <stoker/train/comparison.h>

#include "checkpoint/layout.h"
#include "checkpoint/watched_metric.h"
#include "core/json/json_values.h"
#include "core/messages/suggest.h"
#include "core/messages/text.h"
#include "io/files/file.h"
#include "io/files/json_file.h"
#include "train/comparison/comparison_page.h"
#include "train/search/trial_record.h"
#include "train/trackers/page_parts.h"

namespace stoker {
namespace {

constexpr size_t kMaxComparedRuns = 1000;

struct FoundRun {
  std::filesystem::path folder;
  RunRecord record;
  /// A trial has the metric of its study.
  std::optional<MetricReading> of_study{};
};

/// A trial's own file has the last word, and is all that there is of one that made no Trainer.
std::optional<FoundRun> read_run(const std::filesystem::path& folder) {
  std::optional<RunRecord> record = RunRecord::read(folder);
  const std::optional<TrialRecord> trial = TrialRecord::read(folder);
  if (!trial) {
    return record ? std::optional(FoundRun{folder, *std::move(record)}) : std::nullopt;
  }
  FoundRun run{folder, record.value_or(RunRecord{.status = RunStatus::Running})};
  const TrialResult& result = trial->result;
  run.record.settings.update(result.values);
  if (result.state != TrialState::Unfinished) {
    constexpr std::array kStatuses = {RunStatus::Running, RunStatus::Finished, RunStatus::Pruned, RunStatus::Failed};
    run.record.status = kStatuses.at(static_cast<size_t>(result.state));
    run.record.stop_message = result.error.empty() ? run.record.stop_message : result.error;
  }
  if (is_file(folder / ".." / layout::kStudy)) {
    const JsonObject study = read_json_file(folder / ".." / layout::kStudy);
    const auto name = study.get<std::string>("metric");
    run.of_study = {.name = run.record.results.contains("eval_" + name) ? "eval_" + name : name,
                    .greater_is_better = study.get<bool>("greater_is_better")};
    if (result.objective) {
      run.record.results[run.of_study->name] = *result.objective;
    }
  }
  return run;
}

/// A damaged run among many is only left out.
void add_runs_within(const std::filesystem::path& folder, const Logger& logger, std::vector<FoundRun>& runs) {
  for (const std::string& name : list_folder(folder)) {
    try {
      const std::filesystem::path inner = folder / path_from_utf8(name);
      if (std::optional<FoundRun> run = is_folder(inner) ? read_run(inner) : std::nullopt) {
        runs.push_back(*std::move(run));
      }
    } catch (const Error& error) {
      logger.warn(fmt::format("a run is left out: {}", error.what()));
    }
  }
}

std::vector<FoundRun> find_runs(const std::vector<std::filesystem::path>& folders, const Logger& logger) {
  std::vector<FoundRun> runs;
  for (const std::filesystem::path& folder : folders) {
    if (!is_folder(folder)) {
      throw IoError(fmt::format("'{}' is not a folder; give a run's output_dir", to_utf8(folder)));
    }
    const size_t before = runs.size();
    const bool is_study = is_file(folder / layout::kStudy);
    if (!is_study && list_folder(folder).size() > 10 * kMaxComparedRuns) {
      throw ArgumentError(fmt::format("'{}' has too many entries, since a page has at most {} runs", to_utf8(folder),
                                      kMaxComparedRuns));
    }
    if (std::optional<FoundRun> run = is_study ? std::nullopt : read_run(folder)) {
      runs.push_back(*std::move(run));
    } else {
      add_runs_within(folder, logger, runs);
    }
    if (runs.size() == before) {
      throw IoError(fmt::format("'{}' has no run: neither it nor a folder in it has a run.json or a trainer_state.json",
                                to_utf8(folder)));
    }
  }
  std::set<std::filesystem::path> seen;
  std::erase_if(runs, [&](const FoundRun& run) { return !seen.insert(std::filesystem::canonical(run.folder)).second; });
  if (runs.empty() || (runs.size() > kMaxComparedRuns &&
                       !std::ranges::all_of(runs, [](const FoundRun& run) { return run.of_study.has_value(); }))) {
    throw ArgumentError(
        fmt::format("a page compares from 1 to {} runs, but there are {}", kMaxComparedRuns, runs.size()));
  }
  return runs;
}

std::string choose_metric(const std::vector<FoundRun>& runs, const std::optional<std::string>& asked) {
  std::set<std::string> names;
  std::vector<std::string> candidates;
  for (const FoundRun& run : runs) {
    for (const auto& [name, value] : run.record.results) {
      names.insert(name);
    }
    const auto& of_study = run.of_study;
    candidates.push_back(of_study ? of_study->name : run.record.watched_metric);
  }
  candidates.insert(candidates.end(), {"eval_loss", "train_loss", "loss"});
  if (asked) {
    candidates = {*asked, "eval_" + *asked};
  }
  const auto found = std::ranges::find_if(candidates, [&](const std::string& name) { return names.contains(name); });
  if (found == candidates.end() && asked) {
    throw ArgumentError(unknown_name_message("metric", *asked, {names.begin(), names.end()}));
  }
  return found != candidates.end() ? *found : "loss";
}

bool choose_direction(const std::vector<FoundRun>& runs, const std::string& metric) {
  for (const FoundRun& run : runs) {
    if (run.of_study && run.of_study->name == metric) {
      return run.of_study->greater_is_better;
    }
    const nlohmann::json given = run.record.settings.json().value("greater_is_better", nlohmann::json());
    if (run.record.watched_metric == metric && given.is_boolean()) {
      return given.get<bool>();
    }
  }
  return sounds_greater_is_better(metric);
}

std::filesystem::path absolute_folder(const std::filesystem::path& folder) {
  return (std::filesystem::absolute(folder.empty() ? "." : folder) / "").lexically_normal().parent_path();
}

/// Returns the deepest folder that holds all the runs. Their names are their paths from there.
std::filesystem::path common_folder(const std::vector<FoundRun>& runs) {
  std::filesystem::path common = absolute_folder(runs.front().folder).parent_path();
  for (const FoundRun& run : runs) {
    const std::filesystem::path own = absolute_folder(run.folder).parent_path();
    while (common.has_relative_path() && std::ranges::mismatch(common, own).in1 != common.end()) {
      common = common.parent_path();
    }
  }
  return common;
}

/// Returns a relative address, in which no folder's name can be taken for a scheme or a query.
std::string link_to_report(const std::filesystem::path& folder, const std::filesystem::path& page) {
  const std::filesystem::path path = absolute_folder(folder).lexically_relative(absolute_folder(page.parent_path()));
  if (path.empty() || !is_file(folder / "report.html")) {
    return "";
  }
  std::string link;
  for (const std::filesystem::path& part : path) {
    link += percent_encode(to_utf8(part)) + "/";
  }
  return link + "report.html";
}

}  // namespace

void write_comparison(const std::vector<std::filesystem::path>& folders, const std::filesystem::path& page,
                      const ComparisonOptions& options) {
  std::vector<FoundRun> runs = find_runs(folders, options.logger);
  const std::filesystem::path common = common_folder(runs);
  Comparison comparison{.title = common.has_filename() ? to_utf8(common.filename()) : "Runs",
                        .metric = choose_metric(runs, options.metric)};
  comparison.greater_is_better = options.greater_is_better.value_or(choose_direction(runs, comparison.metric));
  for (FoundRun& run : runs) {
    const auto found = run.record.results.find(comparison.metric);
    const bool has_result = found != run.record.results.end() && std::isfinite(found->second);
    const std::optional<double> result = has_result ? std::optional(found->second) : std::nullopt;
    const std::filesystem::path folder = absolute_folder(run.folder);
    const std::filesystem::path name = folder.lexically_relative(common);
    comparison.runs.push_back(
        {to_utf8(name.empty() ? folder : name), link_to_report(run.folder, page), std::move(run.record), result});
  }
  // A run that was pruned or failed is never the best, whatever it had reached.
  std::ranges::stable_sort(comparison.runs, {}, [&](const ComparedRun& run) {
    return std::tuple(!run.result, run.record.status >= RunStatus::Failed,
                      run.result.value_or(0) * (comparison.greater_is_better ? -1 : 1));
  });
  comparison.left_out = comparison.runs.size() - std::min(comparison.runs.size(), kMaxComparedRuns);
  comparison.runs.resize(comparison.runs.size() - comparison.left_out);
  write_text_file(page, render_comparison(comparison));
}

}  // namespace stoker
