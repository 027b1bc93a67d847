#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include <stoker/runtime/rng.h>
#include <stoker/vision/image.h>

// Draw each number in a statement of its own, since compilers evaluate a call's arguments in different orders.
namespace stoker::vision {

inline double uniform_between(Rng& rng, double low, double high) {
  return low + (rng.uniform() * (high - low));
}

struct BoxRange {
  /// The areas are fractions of the image's.
  double min_area;
  double max_area;
  double max_aspect_ratio;
};

/// Returns nothing if ten tries gave no box that fits.
inline std::optional<Box> random_box(Size image, const BoxRange& range, Rng& rng) {
  constexpr int kTries = 10;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const double area =
        static_cast<double>(image.height * image.width) * uniform_between(rng, range.min_area, range.max_area);
    const double ratio = std::pow(range.max_aspect_ratio, uniform_between(rng, -1, 1));
    const int64_t height = std::llround(std::sqrt(area / ratio));
    const int64_t width = std::llround(std::sqrt(area * ratio));
    if (std::min(height, width) > 0 && height <= image.height && width <= image.width) {
      const int64_t top = rng.below(image.height - height + 1);
      return Box{.top = top, .left = rng.below(image.width - width + 1), .height = height, .width = width};
    }
  }
  return std::nullopt;
}

}  // namespace stoker::vision
