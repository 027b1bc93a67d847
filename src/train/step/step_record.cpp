#include "train/step/step_record.h"

#include <cmath>

namespace stoker {

std::vector<DeviceScalar*> StepRecord::numbers() {
  std::vector<DeviceScalar*> all = contents_.losses.numbers();
  all.insert(all.end(), {&contents_.samples, &contents_.tokens, &contents_.found_non_finite, &contents_.bad_gradient,
                         &contents_.updated, &contents_.may_overflow});
  for (DeviceScalar& norm : contents_.norms) {
    all.push_back(&norm);
  }
  return all;
}

bool StepRecord::is_ready() {
  const std::scoped_lock lock(mutex_);
  return readback_.is_ready();
}

detail::StepFigures StepRecord::wait() {
  const std::scoped_lock lock(mutex_);
  readback_.wait();
  detail::StepFigures step{.loss = contents_.losses.mean()};
  for (const DeviceScalar& norm : contents_.norms) {
    step.grad_norm = std::hypot(step.grad_norm.value_or(0), norm.read());
  }
  if (contents_.found_non_finite.read() > 0) {
    step.outcome = StepOutcome::NonFinite;
  } else if (contents_.bad_gradient.read() > 0) {
    step.outcome = contents_.may_overflow.read() > 0 ? StepOutcome::Overflow : StepOutcome::NonFinite;
  } else if (contents_.updated.read() > 0 || (step.loss && step.grad_norm)) {
    step.outcome = StepOutcome::Updated;
  } else {
    step.grad_norm.reset();
  }
  return step;
}

}  // namespace stoker
