#include "vision/transforms/warp.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <ATen/ops/full.h>

#include <stoker/core/model_output.h>

#include "vision/pixels.h"

namespace stoker::vision {
namespace {

constexpr const char* kWarpName = "rotating or shearing an image";

/// Calls `visit(target, x, y)` for each pixel whose source lies in the image. A pixel covers x to x + 1.
template <class Visit>
void for_each_source(Size size, const Affine map, const Visit& visit) {
  const auto width = static_cast<double>(size.width);
  const auto height = static_cast<double>(size.height);
  const double first = 0.5 - (width / 2);
  for (int64_t row = 0; row < size.height; ++row) {
    const double down = static_cast<double>(row) + 0.5 - (height / 2);
    double x = (map.x_by_x * first) + (map.x_by_y * down) + map.x_offset + (width / 2);
    double y = (map.y_by_x * first) + (map.y_by_y * down) + map.y_offset + (height / 2);
    for (int64_t column = 0; column < size.width; ++column, x += map.x_by_x, y += map.y_by_x) {
      if (x >= 0 && x < width && y >= 0 && y < height) {
        visit((row * size.width) + column, x, y);
      }
    }
  }
}

template <class Value>
void copy_nearest(const Value* from, Value* to, Size size, int64_t channels, const Affine& map) {
  for_each_source(size, map, [=](int64_t target, double x, double y) {
    const int64_t source = (static_cast<int64_t>(y) * size.width) + static_cast<int64_t>(x);
    for (int64_t channel = 0; channel < channels; ++channel) {
      to[(target * channels) + channel] = from[(source * channels) + channel];
    }
  });
}

at::Tensor warped_mask(const Image& image, const Affine& map) {
  if (!image.mask().defined()) {
    return {};
  }
  const at::Tensor from = image.mask().contiguous();
  at::Tensor to = at::full(from.sizes(), kIgnoreIndex, at::kLong);
  copy_nearest(from.const_data_ptr<int64_t>(), to.mutable_data_ptr<int64_t>(), image.size(), 1, map);
  return to;
}

Raster black_like(const Raster& raster) {
  const Raster black(raster.size(), raster.channels());
  std::ranges::fill(black.bytes(), 0);
  return black;
}

/// Holds the two pixels around a place on one axis, and the second one's weight in 256ths.
struct Neighbours {
  Neighbours(double place, int64_t length) {
    const auto fixed = std::max<int64_t>(static_cast<int64_t>(place * 256) - 128, 0);
    first = fixed / 256;
    second = std::min(first + 1, length - 1);
    weight = static_cast<int>(fixed % 256);
  }
  int blend(int at_first, int at_second) const { return (at_first * (256 - weight)) + (at_second * weight); }

  int64_t first = 0;
  int64_t second = 0;
  int weight = 0;
};

}  // namespace

Affine Affine::rotation(double degrees) {
  const double angle = degrees * std::numbers::pi / 180;
  return {.x_by_x = std::cos(angle), .x_by_y = -std::sin(angle), .y_by_x = std::sin(angle), .y_by_y = std::cos(angle)};
}

Image warp_nearest(const Image& image, const Affine& map) {
  const Raster from(image, kWarpName);
  const Raster to = black_like(from);
  copy_nearest(from.bytes().data(), to.bytes().data(), from.size(), from.channels(), map);
  return Image(to.pixels(), warped_mask(image, map));
}

Image warp_bilinear(const Image& image, const Affine& map) {
  const Raster from(image, kWarpName);
  const Raster to = black_like(from);
  const Size size = from.size();
  const int64_t channels = from.channels();
  for_each_source(size, map, [=, in = from.row(0), out = to.row(0)](int64_t target, double x, double y) {
    const Neighbours across(x, size.width);
    const Neighbours down(y, size.height);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto along = [&](int64_t row) {
        const uint8_t* start = in + (row * size.width * channels) + channel;
        return across.blend(start[across.first * channels], start[across.second * channels]);
      };
      out[(target * channels) + channel] =
          static_cast<uint8_t>((down.blend(along(down.first), along(down.second)) + 32'768) / 65'536);
    }
  });
  return Image(to.pixels(), warped_mask(image, map));
}

}  // namespace stoker::vision
