#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <stoker/train/trainer.h>

#include "checkpoint/watched_metric.h"
#include "runtime/scopes.h"
#include "train/optimization.h"
#include "train/update_window.h"

namespace stoker {

/// What a Trainer and its runs share.
struct Trainer::Impl {
  Impl(Trainer& owner, TrainerConfig given);

  CallbackContext context() {
    return {.args = config.args,
            .state = state,
            .control = control,
            .model = *config.model,
            .trainer = owner,
            .logger = logger};
  }

  template <class... Parameters, class... Arguments>
  void notify(void (Callback::*event)(const CallbackContext&, Parameters...), const Arguments&... arguments) {
    const CallbackContext shared = context();
    const auto listeners = callbacks;  // A callback may add or remove callbacks.
    for (const std::shared_ptr<Callback>& callback : *listeners) {
      ((*callback).*event)(shared, arguments...);
    }
  }

  /// Whatever draws from LibTorch's global generator within this scope leaves training's numbers as they were.
  [[nodiscard]] ScopeExit shield_global_rng() const;
  UpdateWindow& open_window(const char* caller) const;
  /// Writes trainer_state.json and all_results.json.
  void write_records() const;

  Trainer& owner;
  TrainerConfig config;
  Logger logger;
  std::shared_ptr<const std::vector<std::shared_ptr<Callback>>> callbacks;
  TrainerState state;
  TrainerControl control;
  Optimization optimization;
  WatchedMetric watched_metric;
  /// What all_results.json holds.
  Metrics results;
  int64_t runs_begun = 0;
  bool has_live_run = false;
  UpdateWindow* window = nullptr;
};

}  // namespace stoker
