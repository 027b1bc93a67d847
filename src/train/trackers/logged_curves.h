#pragma once

#include <map>
#include <string>

#include <stoker/train/callback.h>

#include "io/charts/curve.h"

namespace stoker {

using Curves = std::map<std::string, Curve>;

/// Adds each metric of a log entry to its curve. There are at most 200.
void add_to_curves(const Metrics& entry, Curves& curves);
/// Call it as a run begins. It starts again from the log, unless the run goes on from the previous one.
void restart_curves(const TrainerState& state, Curves& curves);
/// Returns `logged`, with the loss of every step in place of a logged loss that has too few points for a curve.
Curves with_training_curve(Curves logged, const Trainer& trainer);

}  // namespace stoker
