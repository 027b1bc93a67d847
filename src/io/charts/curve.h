#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace stoker {

/// Records a metric over the steps in bounded memory. When it has too many points, neighbours are merged.
class Curve {
 public:
  static constexpr size_t kMaxPoints = 400;

  /// Holds the mean, minimum and maximum of `count` readings.
  struct Point {
    double step = 0;
    double mean = 0;
    double low = 0;
    double high = 0;
    int64_t count = 0;
  };

  /// Leaves out a value that is not finite.
  void add(double step, double value);
  const std::vector<Point>& points() const { return points_; }
  int64_t readings_per_point() const { return readings_per_point_; }
  /// Returns the latest reading, unmerged.
  const Point& last() const { return last_; }
  /// Returns a copy with at most that many points, which must be 1 or more.
  Curve thinned(size_t max_points) const;

  /// These two give and take the whole state, as a list of numbers.
  std::vector<double> to_numbers() const;
  static Curve from_numbers(std::span<const double> numbers);

 private:
  void merge_neighbours();

  std::vector<Point> points_;
  int64_t readings_per_point_ = 1;
  Point last_;
};

}  // namespace stoker
