#include "io/charts/curve.h"

#include <algorithm>
#include <cmath>

#include <stoker/core/error.h>

namespace stoker {
namespace {

Curve::Point merged(const Curve::Point& a, const Curve::Point& b) {
  const double share = static_cast<double>(b.count) / static_cast<double>(a.count + b.count);
  return {.step = std::lerp(a.step, b.step, share),
          .mean = std::lerp(a.mean, b.mean, share),
          .low = std::min(a.low, b.low),
          .high = std::max(a.high, b.high),
          .count = a.count + b.count};
}

}  // namespace

void Curve::add(double step, double value) {
  if (!std::isfinite(value)) {
    return;
  }
  last_ = {.step = step, .mean = value, .low = value, .high = value, .count = 1};
  if (!points_.empty() && points_.back().count < readings_per_point_) {
    points_.back() = merged(points_.back(), last_);
    return;
  }
  if (points_.size() == kMaxPoints) {
    merge_neighbours();
  }
  points_.push_back(last_);
}

void Curve::merge_neighbours() {
  for (size_t i = 0; i < points_.size(); i += 2) {
    points_[i / 2] = i + 1 < points_.size() ? merged(points_[i], points_[i + 1]) : points_[i];
  }
  points_.resize((points_.size() + 1) / 2);
  readings_per_point_ *= 2;
}

Curve Curve::thinned(size_t max_points) const {
  Curve copy = *this;
  while (copy.points_.size() > max_points) {
    copy.merge_neighbours();
  }
  return copy;
}

/// The latest reading comes first, and each point is five numbers.
std::vector<double> Curve::to_numbers() const {
  std::vector<double> numbers = {last_.step, last_.mean, static_cast<double>(readings_per_point_)};
  for (const Point& point : points_) {
    numbers.insert(numbers.end(), {point.step, point.mean, point.low, point.high, static_cast<double>(point.count)});
  }
  return numbers;
}

Curve Curve::from_numbers(std::span<const double> numbers) {
  if (numbers.size() % 5 != 3 || numbers.size() / 5 > kMaxPoints ||
      !std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); })) {
    throw ArgumentError("a saved curve is damaged");
  }
  const auto count = [](double number) { return static_cast<int64_t>(std::clamp(number, 1.0, 1e15)); };
  Curve curve;
  curve.last_ = {.step = numbers[0], .mean = numbers[1], .low = numbers[1], .high = numbers[1], .count = 1};
  curve.readings_per_point_ = count(numbers[2]);
  for (size_t i = 3; i < numbers.size(); i += 5) {
    curve.points_.push_back({numbers[i], numbers[i + 1], numbers[i + 2], numbers[i + 3], count(numbers[i + 4])});
  }
  return curve;
}

}  // namespace stoker
