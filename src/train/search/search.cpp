#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <ranges>
#include <thread>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/train/comparison.h>
#include <stoker/train/search.h>

#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "runtime/platform/paths.h"
#include "runtime/stopwatch.h"
#include "train/search/running_trial.h"
#include "train/search/trial_metric.h"

namespace stoker {
namespace {

void log_wrapped(const Logger& logger, const std::string& text) {
  for (const std::string& line : wrap_words(text, kLogColumns)) {
    logger.info(line);
  }
}

std::string describe_values(const JsonObject& values) {
  std::string text;
  for (const auto& item : values.json().items()) {
    const nlohmann::json& value = item.value();
    text += fmt::format(" {}={}", item.key(),
                        value.is_number_float() ? format_figure(value.get<double>()) : shorten(as_plain_text(value)));
  }
  return text;
}

/// Runs trials until the study has none left for this process.
class Search {
 public:
  Search(const SearchOptions& options, const std::string& usual_metric)
      : plan_(options, usual_metric), logger_(nullptr, options.args.log_level), study_(plan_) {
    if (options.args.overwrite_output_dir && !study_.trials().empty()) {
      logger_.warn("overwrite_output_dir has no effect on a search; to start afresh, delete its folder");
    }
  }

  const SearchPlan& plan() const { return plan_; }

  SearchResult run(const std::function<double(RunningTrial&)>& objective) {
    bool is_interrupted = false;
    while (!is_interrupted) {
      if (std::optional<TrialRecord> claimed = study_.claim()) {
        RunningTrial trial(*std::move(claimed), study_, plan_);
        run_trial(trial, objective);
        is_interrupted = trial.is_interrupted();
        // Reading every trial must stay a small part of a search of many short ones.
        if (since_page_.seconds() > std::max(10.0, 20 * page_seconds_)) {
          write_page();
        }
      } else if (study_.is_finished()) {
        break;
      } else {  // Another process has the last trials, and may yet die.
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
      }
    }
    write_page();
    return finish(is_interrupted);
  }

 private:
  void run_trial(RunningTrial& trial, const std::function<double(RunningTrial&)>& objective) {
    TrialResult& result = trial.record().result;
    log_wrapped(logger_, fmt::format("trial {} (of 0 to {}) has{}", result.number, plan_.n_trials() - 1,
                                     describe_values(result.values)));
    const auto fail = [&](std::string error) {
      result.state = TrialState::Failed;
      result.error = std::move(error);
      result.objective.reset();
      logger_.warn(fmt::format("trial {} failed: {}", result.number, result.error));
    };
    try {
      const double value = objective(trial);
      if (trial.is_pruned()) {
        logger_.info(fmt::format("trial {} is pruned", result.number));
      } else if (!trial.is_interrupted() && std::isnan(value)) {
        fail(plan_.metric() + " is NaN");
      } else if (!trial.is_interrupted()) {
        result.state = TrialState::Complete;
        result.objective = value;
        logger_.info(fmt::format("trial {} has {} {}", result.number, plan_.metric(), format_figure(value)));
        note_complete(trial);
      }
    } catch (const SearchSetupError&) {
      fail(current_error_message());
      study_.release(trial.record());
      throw;
    } catch (const std::exception&) {
      fail(current_error_message());
    }
    study_.release(trial.record());
  }

  /// A name that one trial leaves unread may still matter to another, so the warning is only given once.
  void note_complete(RunningTrial& trial) {
    if (std::exchange(has_completed_one_, true)) {
      return;
    }
    if (const std::vector<std::string> names = trial.unread_names(); !names.empty()) {
      logger_.warn(fmt::format(
          "the search space has {}, but that is no training argument, and trial {} never read it with trial.get",
          fmt::join(names, ", "), trial.number()));
    }
    if (plan_.options().pruning && trial.record().rungs.empty()) {
      logger_.warn(fmt::format("pruning has no effect unless a trial logs {} before its end; set eval_strategy",
                               plan_.metric()));
    }
  }

  void write_page() {
    const std::filesystem::path folder = plan_.options().args.output_dir;
    const Stopwatch clock;
    try {
      if (!folder.empty()) {
        write_comparison({folder}, folder / "report.html", {.logger = logger_});
      }
    } catch (const Error& error) {
      logger_.warn(fmt::format("the search's report cannot be written: {}", error.what()));
    }
    page_seconds_ = clock.seconds();
    since_page_ = Stopwatch();
  }

  SearchResult finish(bool is_interrupted) const {
    SearchResult result{.interrupted = is_interrupted};
    for (const TrialRecord& trial : study_.trials()) {
      result.trials.push_back(trial.result);
    }
    const TrialResult best = std::ranges::min(study_.trials(), std::bind_front(&SearchPlan::is_better, &plan_)).result;
    if (best.state == TrialState::Complete) {
      result.best = best;
      log_wrapped(logger_, fmt::format("the best is trial {}, with {} {}, at{}", best.number, plan_.metric(),
                                       format_figure(best.objective.value_or(NAN)), describe_values(best.values)));
    } else if (!is_interrupted) {
      const auto failed = std::ranges::find(result.trials, TrialState::Failed, &TrialResult::state);
      throw Error(
          "no trial of the search completed" +
          (failed != result.trials.end() ? fmt::format("; trial {} failed: {}", failed->number, failed->error) : ""));
    }
    if (const std::string& folder = plan_.options().args.output_dir; !folder.empty()) {
      logger_.info(fmt::format("open '{}'", to_utf8(std::filesystem::path(folder) / "report.html")));
    }
    return result;
  }

  SearchPlan plan_;
  Logger logger_;
  Study study_;
  Stopwatch since_page_;
  double page_seconds_ = 0;
  bool has_completed_one_ = false;
};

/// Returns the metric of the weights that the run ends with.
double train_trial(Trainer& trainer, RunningTrial& trial, const std::string& metric) {
  if (trainer.args().output_dir != trial.args().output_dir) {
    throw SearchSetupError("a trial's Trainer must have the trial's own folder; give it trial.args()");
  }
  trainer.add_callback(trial.callback());
  TrainOutput output = trainer.train();
  if (output.interrupted || trial.is_pruned()) {
    return NAN;
  }
  const TrainerConfig& config = trainer.config();
  if (!find_metric(output.metrics, metric) && (config.eval_dataset || !config.eval_datasets.empty())) {
    output.metrics.merge(trainer.evaluate());
    trainer.save_metrics(output.metrics);
  }
  for (const Metrics& entry : trainer.state().log_history | std::views::reverse) {  // The host may have logged it.
    output.metrics.insert(entry.begin(), entry.end());
  }
  return require_metric(output.metrics, metric);
}

}  // namespace

SearchResult hyperparameter_search(const std::function<std::unique_ptr<Trainer>(Trial&)>& make_trainer,
                                   const SearchOptions& options) {
  Search search(options, "eval_loss");
  return search.run([&](RunningTrial& trial) {
    const std::unique_ptr<Trainer> trainer = make_trainer(trial);
    if (!trainer) {
      throw SearchSetupError("the search's function returned no Trainer");
    }
    return train_trial(*trainer, trial, search.plan().metric());
  });
}

SearchResult hyperparameter_search(const std::function<double(Trial&)>& objective, const SearchOptions& options) {
  return Search(options, "objective").run(objective);
}

}  // namespace stoker
