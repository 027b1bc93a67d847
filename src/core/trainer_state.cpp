#include <stoker/core/trainer_state.h>

#include "core/json_values.h"

namespace stoker {

std::string TrainerState::to_json_text() const {
  using nlohmann::json;
  json history = json::array();
  for (const Metrics& entry : log_history) {
    history.push_back(metrics_to_json(entry));
  }
  json state;
  state["global_step"] = global_step;
  state["epoch"] = epoch;
  state["max_steps"] = max_steps;
  state["num_train_epochs"] = num_train_epochs;
  state["train_batch_size"] = train_batch_size;
  state["logging_steps"] = logging_steps;
  state["eval_steps"] = eval_steps;
  state["save_steps"] = save_steps;
  state["best_metric"] = best_metric ? number_to_json(*best_metric) : json();
  state["best_global_step"] = best_global_step ? json(*best_global_step) : json();
  state["log_history"] = std::move(history);
  return dump_json(state, 2) + "\n";
}

}  // namespace stoker
