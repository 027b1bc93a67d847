#include "train/step/step_times.h"

#include <utility>

#include <fmt/format.h>

#include "torch_compat/devices.h"

namespace stoker {

void StepTimes::count_step() {
  if (is_enabled_) {
    ++since_log_.steps;
    ++in_run_.steps;
  }
}

Metrics StepTimes::take_log_entry() {
  return std::exchange(since_log_, {}).per_step();
}

Metrics StepTimes::of_run() const {
  return in_run_.per_step();
}

Metrics StepTimes::Sums::per_step() const {
  Metrics metrics;
  for (size_t i = 0; i < seconds.size() && steps > 0; ++i) {
    metrics[fmt::format("{}{}", kStepTimePrefix, kStepPhaseNames[i])] = 1000 * seconds[i] / static_cast<double>(steps);
  }
  return metrics;
}

std::optional<StepPhase> StepTimes::change_to(std::optional<StepPhase> phase) noexcept {
  try {
    if (observer_) {
      observer_(phase);
    }
    if (!is_enabled_) {
      return std::exchange(phase_, phase);
    }
    if (!device_.is_cpu()) {  // Otherwise its work would count for whichever phase next waits for it.
      current_stream(device_).synchronize();
    }
  } catch (...) {  // A device that has failed tells the run itself, at its next call.
    device_ = at::kCPU;
  }
  const auto now = std::chrono::steady_clock::now();
  const double passed = std::chrono::duration<double>(now - std::exchange(since_, now)).count();
  if (phase_ && phase_ != StepPhase::Untimed) {
    since_log_.seconds[static_cast<size_t>(*phase_)] += passed;
    in_run_.seconds[static_cast<size_t>(*phase_)] += passed;
  }
  return std::exchange(phase_, phase);
}

}  // namespace stoker
