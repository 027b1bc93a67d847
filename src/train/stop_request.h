#pragma once

#include <atomic>

#include "runtime/platform/stop_signals.h"

namespace stoker {

/// A request from outside the loop to stop: `Trainer::request_stop`, from any thread, or a signal.
class StopRequest {
 public:
  explicit StopRequest(bool heeds_signals) : heeds_signals_(heeds_signals) {}

  void set() noexcept { is_set_ = true; }
  bool is_set() const { return is_set_ || (heeds_signals_ && platform::stop_signal_came()); }
  /// A request that came too late to interrupt the run holds for the next one, so that a loop of runs still stops.
  void end_run(bool was_interrupted) { is_set_ = !was_interrupted && is_set(); }

 private:
  std::atomic<bool> is_set_ = false;
  bool heeds_signals_;
};

}  // namespace stoker
