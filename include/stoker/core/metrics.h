#pragma once

#include <functional>
#include <map>
#include <string>

namespace stoker {

/// Figures by name: an evaluation's result, or one entry of the log.
using Metrics = std::map<std::string, double, std::less<>>;

/// One figure, with the direction in which it improves.
struct MetricReading {
  std::string name{};
  double value = 0.0;
  bool greater_is_better = false;

  /// Whether this beats `other` by more than `margin`. NaN beats nothing.
  bool beats(double other, double margin = 0.0) const {
    return greater_is_better ? value > other + margin : value < other - margin;
  }
};

}  // namespace stoker
