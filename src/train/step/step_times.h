#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include <c10/core/Device.h>

#include <stoker/core/metrics.h>

namespace stoker {

/// Within `Untimed`, such as an evaluation, no other phase counts.
enum class StepPhase : uint8_t { Data, Forward, Backward, Optimizer, Callbacks, Untimed };

inline constexpr std::array<std::string_view, 5> kStepPhaseNames = {"data", "forward", "backward", "optimizer",
                                                                    "callbacks"};
inline constexpr std::string_view kStepTimePrefix = "step_ms_";

/// Shares a run's time out among the phases of its steps. Time counts for the innermost phase alone.
class StepTimes {
 public:
  explicit StepTimes(at::Device device) : device_(device) {}

  /// Until this is called, no time is measured.
  void enable() { is_enabled_ = true; }
  /// While this is set, it hears of each change of phase.
  void set_observer(std::function<void(std::optional<StepPhase>)> observer) { observer_ = std::move(observer); }
  /// Stops measuring, and forgets the run.
  void reset() { *this = StepTimes(device_); }
  void count_step();
  /// These two return the milliseconds per step of each phase, since the last call or in the whole run.
  Metrics take_log_entry();
  Metrics of_run() const;

 private:
  friend class PhaseScope;

  struct Sums {
    std::array<double, kStepPhaseNames.size()> seconds{};
    int64_t steps = 0;

    Metrics per_step() const;
  };

  /// Returns the phase that it ends.
  std::optional<StepPhase> change_to(std::optional<StepPhase> phase) noexcept;

  at::Device device_;
  bool is_enabled_ = false;
  std::function<void(std::optional<StepPhase>)> observer_;
  std::optional<StepPhase> phase_;
  std::chrono::steady_clock::time_point since_;
  Sums since_log_;
  Sums in_run_;
};

/// Counts the time of a scope for a phase.
class PhaseScope {
 public:
  PhaseScope(StepTimes& times, StepPhase phase)
      : times_((times.is_enabled_ || times.observer_) && times.phase_ != StepPhase::Untimed ? &times : nullptr),
        outer_(times_ != nullptr ? times_->change_to(phase) : std::nullopt) {}
  PhaseScope(const PhaseScope&) = delete;
  PhaseScope& operator=(const PhaseScope&) = delete;
  ~PhaseScope() {
    if (times_ != nullptr) {
      times_->change_to(outer_);
    }
  }

 private:
  StepTimes* times_;
  std::optional<StepPhase> outer_;
};

}  // namespace stoker
