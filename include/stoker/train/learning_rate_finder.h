#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <stoker/train/trainer.h>

namespace stoker {

struct LearningRateOptions {
  double min_rate = 1e-7;
  double max_rate = 1.0;
  int64_t num_steps = 100;
};

struct LearningRateCurve {
  /// Of the first optimizer's first group. The others keep their proportion to it.
  std::vector<double> rates{};
  /// The training loss of the step at each rate.
  std::vector<double> losses{};
  /// A tenth of the rate where the smoothed loss was least. Unset where the loss fell by no more than its noise.
  std::optional<double> suggestion{};

  /// The text of an SVG file.
  std::string to_svg() const;
};

/// Trains at a rate that grows by one factor each step, until the loss diverges, and then leaves the Trainer and its
/// model as they were. It calls no callback, and writes only `learning_rate.svg`, into `output_dir`.
LearningRateCurve find_learning_rate(Trainer& trainer, const LearningRateOptions& options = {});

}  // namespace stoker
