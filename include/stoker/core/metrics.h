#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace stoker {

/// Figures by name: an evaluation's result, or one entry of the log. It is a `std::map` with a more helpful `at`.
class Metrics : public std::map<std::string, double, std::less<>> {
 public:
  using map::map;

  /// Where there is no such figure, throws an `ArgumentError` that names the nearest.
  const double& at(std::string_view name) const;
  double& at(std::string_view name);
};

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
