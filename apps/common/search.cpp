#include "common/search.h"

#include <cmath>
#include <filesystem>

#include <fmt/format.h>

#include "core/arguments/argument_table.h"
#include "core/json/json_values.h"
#include "io/flags/flag_parser.h"
#include "runtime/scope_exit.h"
#include "train/search/trial_metric.h"
#include "train/trackers/run_record.h"

namespace app {
namespace {

struct TrialUnderWay {
  stoker::Trial* trial = nullptr;
  const stoker::SearchSpace* space = nullptr;
};

TrialUnderWay& under_way() {
  static TrialUnderWay own;
  return own;
}

}  // namespace

void run_search(const std::function<void()>& program, stoker::SearchOptions options) {
  if (options.args.output_dir.empty()) {
    throw stoker::ArgumentError("--search needs a run that trains, and an --output_dir for its trials");
  }
  const std::string metric = options.metric.value_or(options.args.metric_for_best_model.value_or("eval_loss"));
  options.metric = metric;
  const auto run_trial = [&](stoker::Trial& trial) {
    under_way() = {&trial, &options.space};
    const stoker::ScopeExit end([] { under_way() = {}; });
    program();
    const std::optional<stoker::RunRecord> record = stoker::RunRecord::read(trial.args().output_dir);
    if (!record) {
      throw stoker::SearchSetupError("--search needs a run that trains, but these flags make none");
    }
    return record->status == stoker::RunStatus::Finished ? stoker::require_metric(record->results, metric) : NAN;
  };
  const stoker::SearchResult result = stoker::hyperparameter_search(run_trial, options);
  if (result.best && !result.interrupted) {
    std::string flags;
    for (const auto& item : result.best->values.json().items()) {
      flags += fmt::format(" --{} {}", item.key(), stoker::as_plain_text(item.value()));
    }
    fmt::print("{}",
               stoker::printable(fmt::format("best {} {:.4f}, in {}\nbest flags{}\n", metric,
                                             result.best->objective.value_or(NAN), result.best->output_dir, flags)));
  }
}

bool apply_trial(stoker::FlagParser& parser) {
  const auto [trial, space] = under_way();
  if (trial == nullptr) {
    return false;
  }
  const stoker::JsonObject settings = stoker::settings_of(trial->args());
  for (const char* name : {"output_dir", "overwrite_output_dir", "resume_from_checkpoint"}) {
    parser.set(name, settings.json()[name]);
  }
  for (const auto& [name, values] : *space) {
    parser.set(name, settings.json()[name]);
  }
  return true;
}

void join_trial(stoker::Trainer& trainer) {
  if (stoker::Trial* trial = under_way().trial) {
    trainer.add_callback(trial->callback());
  }
}

}  // namespace app
