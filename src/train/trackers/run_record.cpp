#include "train/trackers/run_record.h"

#include <stoker/io/text_file.h>

#include "checkpoint/layout.h"
#include "core/arguments/argument_table.h"
#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "io/files/file.h"
#include "io/files/json_file.h"

namespace stoker {
namespace {

constexpr const char* kRunRecordFile = "run.json";

/// Python's logs may hold texts too.
Metrics numbers_in(const nlohmann::json& entries) {
  Metrics numbers;
  for (const auto& item : entries.items()) {
    if (const nlohmann::json& value = item.value();
        value.is_number() || value == "NaN" || value == "Infinity" || value == "-Infinity") {
      numbers[item.key()] = read_json_as<double>(value, item.key());
    }
  }
  return numbers;
}

RunRecord from_own_file(const nlohmann::json& saved) {
  RunRecord record{.status = static_cast<RunStatus>(read_choice(member(saved, "status"), "status",
                                                                {kRunStatusNames.begin(), kRunStatusNames.end()})),
                   .stop_message = read_member<std::string>(saved, "stop_message"),
                   .step = read_member<int64_t>(saved, "step"),
                   .settings = read_member<JsonObject>(saved, "settings"),
                   .watched_metric = read_member<std::string>(saved, "watched_metric")};
  for (const auto& item : member(saved, "curves").items()) {
    record.curves[item.key()] = Curve::from_numbers(read_json_as<std::vector<double>>(item.value(), item.key()));
  }
  return record;
}

/// The first release wrote no run.json, and neither does the Hugging Face Trainer.
std::optional<RunRecord> from_trainer_state(const std::filesystem::path& folder) {
  const auto checkpoints = layout::list_checkpoints(folder);
  const std::filesystem::path newest = checkpoints.empty() ? folder : checkpoints.rbegin()->second;
  const bool has_ended = is_file(folder / layout::kTrainerState);
  const std::filesystem::path path = (has_ended ? folder : newest) / layout::kTrainerState;
  if (!is_file(path)) {
    return std::nullopt;
  }
  const JsonObject state = read_json_file(path);
  RunRecord record{.step = state.get<int64_t>("global_step")};
  const bool is_complete = record.step >= state.get<int64_t>("max_steps") || is_file(folder / "all_results.json");
  record.status = is_complete ? RunStatus::Finished : RunStatus::Interrupted;
  for (const nlohmann::json& entry : member(state.json(), "log_history")) {
    add_to_curves(numbers_in(entry), record.curves);
  }
  if (is_file(newest / layout::kSettings)) {
    TrainingArguments args;
    args.update(read_member<JsonObject>(read_json_file(newest / layout::kSettings).json(), "arguments"));
    record.settings = settings_of(args);
  }
  return record;
}

}  // namespace

void RunRecord::write(const std::filesystem::path& folder) const {
  nlohmann::json saved = {
      {"status", name_of(status)},   {"stop_message", stop_message},     {"step", step},
      {"settings", settings.json()}, {"watched_metric", watched_metric}, {"curves", nlohmann::json::object()}};
  for (const auto& [name, curve] : curves) {
    saved["curves"][name] = curve.to_numbers();
  }
  write_text_file(folder / kRunRecordFile, dump_json(saved) + "\n");
}

std::optional<RunRecord> RunRecord::read(const std::filesystem::path& folder) try {
  std::optional<RunRecord> record = is_file(folder / kRunRecordFile)
                                        ? from_own_file(read_json_file(folder / kRunRecordFile).json())
                                        : from_trainer_state(folder);
  if (!record) {
    return std::nullopt;
  }
  // Until a run finishes, the file may be an earlier run's.
  if (record->status == RunStatus::Finished && is_file(folder / "all_results.json")) {
    record->results = numbers_in(read_json_file(folder / "all_results.json").json());
  }
  for (const auto& [name, curve] : record->curves) {
    if (!curve.points().empty()) {
      record->results.emplace(name, curve.last().mean);
    }
  }
  return record;
} catch (const ArgumentError&) {
  rethrow_as<IoError>("reading the run in '" + to_utf8(folder) + "'");
}

}  // namespace stoker
