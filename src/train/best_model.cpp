#include "train/best_model.h"

#include <cmath>

#include <fmt/format.h>

#include <stoker/checkpoint/checkpoint.h>
#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>

#include "checkpoint/layout.h"
#include "train/trainer_core.h"

namespace stoker {

void consider_for_best(TrainerCore& core, const MetricReading& reading) {
  TrainerState& state = core.state;
  if (state.best_metric ? !reading.beats(*state.best_metric) : std::isnan(reading.value)) {
    return;
  }
  RunProgress& progress = *core.progress;
  state.best_metric = reading.value;
  state.best_global_step = state.global_step;
  state.best_model_checkpoint.reset();
  progress.best = progress.latest;
  progress.best_weights = {};
  const TrainingArguments& args = core.config.args;
  if (core.folder.last_saved == state.total_steps()) {
    state.best_model_checkpoint = layout::checkpoint_name(state.total_steps());
  } else if (args.load_best_model_at_end && core.checkpointer != nullptr &&
             args.save_strategy != IntervalStrategy::No) {
    core.control.should_save = true;
  } else if (args.load_best_model_at_end) {
    progress.best_weights = copy_state_dict(*core.config.model);
  }
}

void recover_best_checkpoint(TrainerCore& core, const std::filesystem::path& resumed) {
  TrainerState& state = core.state;
  if (!state.best_model_checkpoint) {
    return;
  }
  const std::string name = std::filesystem::path(*state.best_model_checkpoint).filename().string();
  const std::filesystem::path best = state.best_global_step == state.global_step ? resumed : resumed / ".." / name;
  try {
    verify_checkpoint(best);
  } catch (const IoError& error) {
    state.best_model_checkpoint.reset();
    if (core.config.args.load_best_model_at_end && core.progress->best_weights.empty()) {
      core.logger.warn(fmt::format("the best model so far is lost, so the best of the rest will do: {}", error.what()));
      state.best_metric.reset();
      state.best_global_step.reset();
      core.progress->best = {};
    }
    return;
  }
  if (core.checkpointer == nullptr) {
    state.best_model_checkpoint.reset();
    if (core.config.args.load_best_model_at_end) {
      core.progress->best_weights = load_safetensors(best / layout::kWeights).tensors;
    }
    return;
  }
  const std::filesystem::path own = core.checkpointer->store().folder() / name;
  if (std::error_code ignored; !std::filesystem::equivalent(best, own, ignored)) {
    copy_checkpoint(best, own);
  }
}

bool load_best_model(TrainerCore& core) {
  const TrainerState& state = core.state;
  const TensorDict kept = std::exchange(core.progress->best_weights, {});
  if (!core.config.args.load_best_model_at_end ||
      state.best_global_step.value_or(state.global_step) == state.global_step) {
    return false;
  }
  if (!kept.empty()) {
    load_state_dict(*core.config.model, kept);
  } else if (state.best_model_checkpoint) {
    const std::filesystem::path best =
        std::filesystem::path(core.config.args.output_dir) / *state.best_model_checkpoint;
    verify_checkpoint(best);
    load_weights(*core.config.model, best / layout::kWeights);
  } else {
    core.logger.warn("the best model's weights were not kept, so the run ends with its last ones");
    return false;
  }
  core.logger.info(fmt::format("loaded the best model, from step {}", core.progress->best.step));
  return true;
}

}  // namespace stoker
