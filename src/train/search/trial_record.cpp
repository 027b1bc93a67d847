#include "train/search/trial_record.h"

#include <array>

#include <stoker/io/text_file.h>

#include "core/json/json_values.h"
#include "io/files/file.h"
#include "io/files/json_file.h"

namespace stoker {
namespace {

constexpr const char* kTrialFile = "trial.json";
constexpr std::array kTrialStateNames = {"unfinished", "complete", "pruned", "failed"};

}  // namespace

void TrialRecord::write() const {
  JsonObject saved = {{"number", result.number}, {"state", kTrialStateNames.at(static_cast<size_t>(result.state))},
                      {"error", result.error},   {"rungs", rungs},
                      {"starts", starts},        {"start_step", start_step}};
  saved.update(JsonObject::from_json({{"values", result.values.json()}}));
  if (result.objective) {
    saved.set("objective", *result.objective);
  }
  write_text_file(std::filesystem::path(result.output_dir) / kTrialFile, dump_json(saved.json(), 2) + "\n");
}

std::optional<TrialRecord> TrialRecord::read(const std::filesystem::path& folder) try {
  if (!is_file(folder / kTrialFile)) {
    return std::nullopt;
  }
  const JsonObject saved = read_json_file(folder / kTrialFile);
  const size_t state =
      read_choice(member(saved.json(), "state"), "state", {kTrialStateNames.begin(), kTrialStateNames.end()});
  return TrialRecord{.result = {.number = saved.get<int64_t>("number"),
                                .state = static_cast<TrialState>(state),
                                .values = read_member<JsonObject>(saved.json(), "values"),
                                .objective = saved.contains("objective") ? std::optional(saved.get<double>("objective"))
                                                                         : std::nullopt,
                                .output_dir = folder.string(),
                                .error = saved.get<std::string>("error")},
                     .rungs = saved.get<std::vector<double>>("rungs"),
                     .starts = saved.get<int64_t>("starts"),
                     .start_step = saved.get<int64_t>("start_step")};
} catch (const ArgumentError&) {
  rethrow_as<IoError>("reading '" + to_utf8(folder / kTrialFile) + "'");
}

}  // namespace stoker
