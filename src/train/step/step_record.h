#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include <stoker/core/step_output.h>

#include "eval/loss_meter.h"
#include "runtime/device/transfer.h"

namespace stoker {

/// A finished step's results, on their way from the device to the host.
class StepRecord final : public detail::StepSource {
 public:
  struct Contents {
    LossMeter losses{};
    DeviceScalar samples{};
    DeviceScalar tokens{};
    /// There is one gradient norm for each optimizer that had gradients.
    std::vector<DeviceScalar> norms{};
    // Each of these three holds where it is above 0.
    DeviceScalar found_non_finite{};
    DeviceScalar bad_gradient{};
    DeviceScalar updated{};
    /// Whether a bad gradient may be an overflow under the gradient scaler.
    DeviceScalar may_overflow{};
  };

  explicit StepRecord(Contents contents) : contents_(std::move(contents)), readback_(numbers()) {}
  StepRecord(const StepRecord&) = delete;
  StepRecord& operator=(const StepRecord&) = delete;
  ~StepRecord() override = default;

  bool is_ready() override;
  detail::StepFigures wait() override;
  /// The values are on the host once `wait` has returned.
  const Contents& contents() const { return contents_; }

 private:
  std::vector<DeviceScalar*> numbers();

  std::mutex mutex_;  // An application may hand a `StepOutput` to another thread.
  Contents contents_;
  Readback readback_;
};

}  // namespace stoker
