#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>

#include "torch_compat/profiler.h"
#include "train/context.h"
#include "train/step/step_times.h"

namespace stoker {

/// Writes a trace of each stretch of `profile_steps`. A failure is a warning, and never ends the run.
class StepProfiler {
 public:
  StepProfiler(const Context& context, StepTimes& times);
  StepProfiler(const StepProfiler&) = delete;
  StepProfiler& operator=(const StepProfiler&) = delete;
  ~StepProfiler() { times_->set_observer(nullptr); }

  /// A second call for the same step does nothing.
  void begin_step(const TrainerState& state);
  void end_step(const TrainerState& state);
  /// Writes a stretch that the run's end has cut short, and warns of steps that never came.
  void end_run(const TrainerState& state);

 private:
  void save();
  void stop();

  const Context* context_;
  StepTimes* times_;
  /// Holds the steps that are still to begin.
  std::set<int64_t> wanted_;
  int64_t first_step_ = 0;
  std::optional<TorchProfiler> profiler_;
  std::shared_ptr<void> step_span_;
  std::shared_ptr<void> phase_span_;
};

}  // namespace stoker
