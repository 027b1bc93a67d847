#include "train/step/step_profiler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/messages/rethrow.h"
#include "io/files/file.h"

namespace stoker {

StepProfiler::StepProfiler(const Context& context, StepTimes& times) : context_(&context), times_(&times) {
  if (context.kind() == RunKind::Real && !context.args().output_dir.empty()) {
    wanted_.insert(context.args().profile_steps.begin(), context.args().profile_steps.end());
  }
}

void StepProfiler::begin_step(const TrainerState& state) try {
  const int64_t step = state.global_step + 1;
  if (wanted_.erase(step) == 0) {
    return;
  }
  if (!profiler_) {
    profiler_.emplace(context_->device());
    first_step_ = step;
  }
  step_span_ = TorchProfiler::span(fmt::format("step {}", step));
  times_->set_observer([this](std::optional<StepPhase> phase) {
    phase_span_.reset();
    if (phase && phase != StepPhase::Untimed) {
      phase_span_ = TorchProfiler::span(kStepPhaseNames.at(static_cast<size_t>(*phase)));
    }
  });
} catch (const std::exception&) {
  context_->logger().warn("profile_steps has no effect: " + current_error_message());
  wanted_.clear();
}

void StepProfiler::end_step(const TrainerState& state) {
  if (!profiler_) {
    return;
  }
  stop();
  if (!wanted_.contains(state.global_step + 1)) {
    save();
  }
}

void StepProfiler::end_run(const TrainerState& state) {
  if (profiler_) {
    stop();
    save();
  }
  if (const auto later = wanted_.upper_bound(state.global_step); later != wanted_.end() && !state.interrupted) {
    context_->logger().warn(
        fmt::format("profile_steps has step {}, but the run ended at step {}", *later, state.global_step));
  }
}

void StepProfiler::stop() {
  times_->set_observer(nullptr);
  phase_span_.reset();
  step_span_.reset();
}

void StepProfiler::save() {
  const Ranks& ranks = context_->ranks();
  const std::filesystem::path path =
      std::filesystem::path(context_->args().output_dir) /
      fmt::format("trace-{}{}.json", first_step_, ranks.is_alone() ? "" : fmt::format("-rank-{}", ranks.rank()));
  try {
    make_writable_folder(path.parent_path());
    if (profiler_) {
      profiler_->save(path.string());
    }
    context_->logger().info(fmt::format("wrote '{}', for Perfetto", to_utf8(path)));
  } catch (const std::exception&) {
    context_->logger().warn("the profiler's trace cannot be written: " + current_error_message());
  }
  profiler_.reset();
}

}  // namespace stoker
