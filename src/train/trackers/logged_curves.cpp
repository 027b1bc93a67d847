#include "train/trackers/logged_curves.h"

#include "train/trainer_parts.h"

namespace stoker {

void add_to_curves(const Metrics& entry, Curves& curves) {
  constexpr size_t kMaxCurves = 200;
  for (const auto& [name, value] : entry) {
    if (name != "step" && name != "epoch" && (curves.size() < kMaxCurves || curves.contains(name))) {
      curves[name].add(entry.at("step"), value);
    }
  }
}

void restart_curves(const TrainerState& state, Curves& curves) {
  if (state.resumed || !state.incremental_logging) {
    curves.clear();
    for (const Metrics& entry : state.log_history) {
      add_to_curves(entry, curves);
    }
  }
}

Curves with_training_curve(Curves logged, const Trainer& trainer) {
  constexpr size_t kEnoughPoints = 10;
  const Curve& of_steps = TrainerParts::of(trainer).metrics.loss_curve();
  const size_t points = logged.contains("loss") ? logged["loss"].points().size() : 0;
  if (points < kEnoughPoints && of_steps.points().size() > points) {
    logged["loss"] = of_steps;
  }
  return logged;
}

}  // namespace stoker
