#include "train/search/running_trial.h"

#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>

#include "core/arguments/argument_table.h"
#include "core/messages/suggest.h"
#include "train/search/trial_metric.h"

namespace stoker {

/// Reports each value of the metric that a run logs. It does nothing once its trial is over, which it may outlive.
class RunningTrial::Watcher final : public Callback {
 public:
  explicit Watcher(RunningTrial& trial) : trial_(&trial) {}
  void detach() { trial_ = nullptr; }

  void on_log(const CallbackContext& context, const Metrics& logs) override {
    // A run that is at its end anyway has nothing left to save.
    if (trial_ == nullptr || !context.state.in_training || context.state.global_step == 0 ||
        context.control.should_training_stop) {
      return;
    }
    const std::string& metric = trial_->plan_->metric();
    const std::optional<double> value = find_metric(logs, metric == "loss" ? "eval_loss" : metric);
    if (value && trial_->should_prune(++evaluations_, *value)) {
      context.control.should_training_stop = true;
      context.control.stop_message = "the search pruned it";
    }
  }

  void on_train_end(const CallbackContext& context) override {
    if (trial_ != nullptr) {
      trial_->is_interrupted_ = context.state.interrupted;
    }
  }

  std::string state_key() const override { return "stoker::Trial"; }
  void save_state(SavedState& state) const override { state.values = {{"evaluations", evaluations_}}; }
  void load_state(const SavedState& state) override { evaluations_ = state.values.get<int64_t>("evaluations"); }

 private:
  RunningTrial* trial_;
  int64_t evaluations_ = 0;
};

RunningTrial::RunningTrial(TrialRecord record, Study& study, const SearchPlan& plan)
    : record_(std::move(record)),
      study_(&study),
      plan_(&plan),
      args_(plan.arguments_for(record_.result)),
      watcher_(std::make_shared<Watcher>(*this)) {}

RunningTrial::~RunningTrial() {
  watcher_->detach();
}

std::shared_ptr<Callback> RunningTrial::callback() {
  return watcher_;
}

bool RunningTrial::should_prune(int64_t evaluations, double value) {
  return study_->report(record_, evaluations, value);
}

const JsonObject& RunningTrial::values_with(std::string_view name) {
  if (!record_.result.values.contains(name)) {
    std::vector<std::string> names;
    for (const auto& [known, values] : plan_->options().space) {
      names.push_back(known);
    }
    throw ArgumentError(unknown_name_message("name in the search space", name, names));
  }
  read_names_.emplace(name);
  return record_.result.values;
}

std::vector<std::string> RunningTrial::unread_names() const {
  std::vector<std::string> names;
  for (const auto& [name, values] : plan_->options().space) {
    if (find_argument(name) == nullptr && !read_names_.contains(name) &&
        !plan_->options().args.program_arguments.contains(name)) {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace stoker
