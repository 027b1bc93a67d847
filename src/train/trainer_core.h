#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <stoker/train/trainer.h>

#include "checkpoint/watched_metric.h"
#include "runtime/memory.h"
#include "runtime/ranks.h"
#include "runtime/scopes.h"
#include "train/batch_splitter.h"
#include "train/checkpointer.h"
#include "train/optimization.h"
#include "train/placement.h"
#include "train/run_progress.h"
#include "train/step_queue.h"
#include "train/step_times.h"
#include "train/update_window.h"

namespace stoker {

/// What a Trainer's runs leave behind. A trial gets a blank one.
struct RunRecord {
  TrainerState state{};
  TrainerControl control{};
  Optimization optimization{};
  /// The memory figures of the constructor, which the first run reports.
  Metrics init_memory{};
  /// What all_results.json holds.
  Metrics results{};
  /// Of the current or latest run; null before the first.
  std::unique_ptr<RunProgress> progress{};
  FolderHistory folder{};
};

/// What a Trainer and its runs share.
struct TrainerCore : RunRecord {
  TrainerCore(Trainer& owner, TrainerConfig given);
  static TrainerCore& of(Trainer& trainer);

  CallbackContext context() {
    return {.args = config.args,
            .state = state,
            .control = control,
            .model = *config.model,
            .trainer = owner,
            .logger = logger};
  }

  ModelCallbackContext model_callback_context() const {
    return {.model = *config.model, .train_dataset = config.train_dataset, .args = config.args, .logger = logger};
  }

  template <class... Parameters, class... Arguments>
  void notify(void (Callback::*event)(const CallbackContext&, Parameters...), const Arguments&... arguments) {
    const PhaseScope phase(step_times, StepPhase::Callbacks);
    const CallbackContext shared = context();
    const auto listeners = callbacks;  // A callback may add or remove callbacks.
    for (const std::shared_ptr<Callback>& callback : *listeners) {
      ((*callback).*event)(shared, arguments...);
    }
  }

  CallScope enter_call() const { return {config.args, placement.device()}; }
  /// Null under `skip_memory_metrics`.
  std::unique_ptr<MemoryWatch> watch_memory() const;
  /// `loader` itself where its batches are this rank's already.
  std::shared_ptr<DataLoader> own_share(std::shared_ptr<DataLoader> loader) const;
  /// Rank 0's. A loader that the ranks share out may shuffle with it, and must give them all one order.
  TensorDict global_rng_of_main() const;
  /// Whatever draws from LibTorch's global generator within this scope leaves training's numbers as they were.
  [[nodiscard]] ScopeExit shield_global_rng() const;
  bool has_evaluation_data() const { return config.eval_dataset || !config.eval_datasets.empty(); }
  void require_no_live_run() const;
  UpdateWindow& open_window(const char* caller) const;
  void write_trainer_state() const;
  void write_results() const;

  Trainer& owner;
  TrainerConfig config;
  Ranks ranks;
  Placement placement;
  Logger logger;
  std::shared_ptr<const std::vector<std::shared_ptr<Callback>>> callbacks;
  // A trial starts from copies of these four.
  WatchedMetric watched_metric;
  BatchSplitter splitter;
  std::map<std::string, std::shared_ptr<Stateful>> registered_state;
  /// Set where the global generator came from a checkpoint, so that the next run does not seed it.
  bool keeps_global_rng = false;
  std::atomic<bool> stop_requested = false;

  /// While `train` runs under `eval_steps_on_train_set`: the batches that each evaluation scores.
  std::shared_ptr<DataLoader> train_sample;
  /// Set in a dry run.
  std::optional<int64_t> max_evaluation_batches;

  bool has_live_run = false;
  // The live run's.
  UpdateWindow* window = nullptr;
  Checkpointer* checkpointer = nullptr;
  StepQueue* steps = nullptr;
  StepTimes* step_times = nullptr;  // Only under `log_step_times`.
};

struct Trainer::Impl : TrainerCore {
  using TrainerCore::TrainerCore;
};

}  // namespace stoker
