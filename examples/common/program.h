#pragma once

#include <functional>
#include <optional>

#include <stoker/trainer.h>

namespace example {

/// The exit status of `program`: 0, or else 2 for bad input and 1 for any other failure, after one message.
int guarded(const std::function<void()>& program) noexcept;

/// Trains, and returns the run's metrics with those of the final weights, which it evaluates unless the run did.
/// Nothing where the run was interrupted.
std::optional<stoker::Metrics> train_and_evaluate(stoker::Trainer& trainer);

}  // namespace example
