#include "train/progress.h"

#include <utility>

#include <stoker/core/saved_state.h>

#include "core/json/json_values.h"
#include "core/messages/range.h"
#include "core/tensors/prefixed_tensors.h"

namespace stoker {
namespace {

using nlohmann::json;

constexpr std::string_view kEpochRng = "rng_at_epoch_start/";

json step_to_json(const StepOutput& step) {
  Metrics metrics;
  for (const auto& [name, value] :
       {std::pair("loss", step.loss()), {"grad_norm", step.grad_norm()}, {"learning_rate", step.learning_rate()}}) {
    if (value) {
      metrics[name] = *value;
    }
  }
  return {{"outcome", static_cast<int>(step.outcome())}, {"figures", metrics_to_json(metrics)}};
}

StepOutput step_from_json(const json& saved) {
  const Metrics metrics = metrics_from_json(member(saved, "figures"));
  const auto find = [&](const char* name) {
    return metrics.contains(name) ? std::optional(metrics.at(name)) : std::nullopt;
  };
  const int64_t outcome = Range::between(0, 3).check("outcome", read_member<int64_t>(saved, "outcome"));
  return {detail::StepFigures{
              .outcome = static_cast<StepOutcome>(outcome), .loss = find("loss"), .grad_norm = find("grad_norm")},
          find("learning_rate")};
}

}  // namespace

json EvaluationResult::to_json() const {
  return {{"step", step}, {"metrics", metrics_to_json(metrics)}};
}

EvaluationResult EvaluationResult::from_json(const json& saved) {
  return {.step = read_member<int64_t>(saved, "step"), .metrics = metrics_from_json(member(saved, "metrics"))};
}

Progress Progress::next_run(TrainerState initial, const EpochSize& size) const {
  initial.run_index = has_run ? state.run_index + 1 : 0;
  initial.past_steps = state.total_steps();
  initial.in_training = true;
  initial.is_world_process_zero = state.is_world_process_zero;
  initial.world_size = state.world_size;
  return {.state = std::move(initial),
          .has_run = true,
          .epoch_size = size,
          .past_epochs = past_epochs + epochs_done + (in_epoch ? 1 : 0)};
}

void Progress::save_state(SavedState& saved) const {
  saved.values.update(JsonObject::from_json({
      {"run_index", state.run_index},
      {"past_steps", state.past_steps},
      {"past_epochs", past_epochs},
      {"epochs_done", epochs_done},
      {"batches_in_epoch", batches_in_epoch},
      {"in_epoch", in_epoch},
      {"epoch_end_reported", epoch_end_reported},
      {"skipped_updates", state.skipped_updates},
      {"last_step", step_to_json(state.last_step)},
      {"latest_evaluation", latest_evaluation.to_json()},
      // These were due at this step, and have not happened yet.
      {"should_log", control.should_log},
      {"should_evaluate", control.should_evaluate},
      {"should_epoch_stop", control.should_epoch_stop},
  }));
  if (stop_reason == StopReason::Callback) {
    saved.values.set("stopped_by_callback", true);
    saved.values.set("stop_message", control.stop_message);
  }
  add_under(kEpochRng, rng_at_epoch_start, saved.tensors);
}

void Progress::load_state(const SavedState& saved) {
  const JsonObject& values = saved.values;
  const auto count = [&](const char* name) { return Range::between(0, 1e15).check(name, values.get<int64_t>(name)); };
  state.run_index = count("run_index");
  state.past_steps = count("past_steps");
  past_epochs = count("past_epochs");
  epochs_done = count("epochs_done");
  batches_in_epoch = count("batches_in_epoch");
  in_epoch = values.get<bool>("in_epoch");
  epoch_end_reported = values.get<bool>("epoch_end_reported");
  state.skipped_updates = count("skipped_updates");
  state.last_step = step_from_json(member(values.json(), "last_step"));
  latest_evaluation = EvaluationResult::from_json(member(values.json(), "latest_evaluation"));
  control.should_log = values.get<bool>("should_log");
  control.should_evaluate = values.get<bool>("should_evaluate");
  control.should_epoch_stop = values.get<bool>("should_epoch_stop");
  stop_reason = values.contains("stopped_by_callback") ? StopReason::Callback : StopReason::None;
  control.stop_message = values.contains("stop_message") ? values.get<std::string>("stop_message") : "";
  rng_at_epoch_start = those_under(kEpochRng, saved.tensors);
}

}  // namespace stoker
