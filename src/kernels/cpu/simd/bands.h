#pragma once

#include <algorithm>

#include "kernels/cpu/simd/transpose.h"

// The image kernels work on one vector of channels for each pixel. This file moves a few rows at a time between that
// layout and the caller's, while they are in the cache, so that no tensor ever has to change its layout.
namespace stoker::simd::STOKER_INSTRUCTION_SET {

/// Holds a vector for each pixel of a rectangle, which spans the image's width and may reach beyond its edges.
struct Band {
  float* data;
  int64_t top;
  int64_t left;
  int64_t rows;
  int64_t width;

  float* at(int64_t row, int64_t column) const { return data + ((((row - top) * width) + column - left) * kLanes); }
  int64_t size() const { return rows * width * kLanes; }
  void clear() const { std::memset(data, 0, static_cast<size_t>(size()) * sizeof(float)); }
};

/// Walks over the pixels that a band and an image share, in the image's order.
class PixelWalk {
 public:
  PixelWalk(const Band& band, int64_t height, int64_t width)
      : first_row_(std::max<int64_t>(band.top, 0)),
        count_(std::max<int64_t>(std::min(band.top + band.rows, height) - first_row_, 0) * width),
        width_(width),
        gap_((band.width - width) * kLanes),
        place_(band.at(first_row_, 0)) {}

  int64_t first_row() const { return first_row_; }
  int64_t count() const { return count_; }
  float* next() {
    float* place = place_;
    place_ += kLanes;
    if (++column_ == width_) {
      column_ = 0;
      place_ += gap_;
    }
    return place;
  }

 private:
  int64_t first_row_;
  int64_t count_;
  int64_t width_;
  int64_t gap_;
  float* place_;
  int64_t column_ = 0;
};

/// Asks for the same pixels of the next channels, since planes are too short for the processor to foresee.
template <class Value>
void prefetch_next_planes(const Value* pixels, int64_t plane) {
#pragma GCC unroll 16
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    __builtin_prefetch(pixels + ((kLanes + lane) * plane), 0, 2);
  }
}

/// Fills the band from one vector of channels. What lies beyond the image's edges is left as it was.
inline void read_band(const Images& images, int64_t image, int64_t channel, const Band& band) {
  PixelWalk walk(band, images.height, images.width);
  const int64_t channels = std::min(kLanes, images.channels - channel);
  with_pointer(images.at(image, channel, walk.first_row()), [&]<class Value>(const Value* source) {
    if (images.is_channels_last) {
      for (int64_t pixel = 0; pixel < walk.count(); ++pixel) {
        store(walk.next(), load(source + (pixel * images.channels), Part{channels}));
      }
      return;
    }
    const int64_t plane = images.height * images.width;
    for_each_vector(walk.count(), [&](int64_t pixel, auto part) {
      prefetch_next_planes(source + pixel, plane);
      read_columns<Value>({source + pixel, plane}, channels, part, [&](Floats values) { store(walk.next(), values); });
    });
  });
}

inline void write_band(const Band& band, const OutputImages& images, int64_t image, int64_t channel) {
  PixelWalk walk(band, images.height, images.width);
  const int64_t channels = std::min(kLanes, images.channels - channel);
  with_pointer(images.at(image, channel, walk.first_row()), [&]<class Value>(Value* target) {
    if (images.is_channels_last) {
      for_each_vector(channels, [&](int64_t /*start*/, auto part) {
        for (int64_t pixel = 0; pixel < walk.count(); ++pixel) {
          store(target + (pixel * images.channels), load(walk.next()), part);
        }
      });
      return;
    }
    const int64_t plane = images.height * images.width;
    for_each_vector(walk.count(), [&](int64_t pixel, auto part) {
      prefetch_next_planes(target + pixel, plane);
      write_columns<Value>({target + pixel, plane}, channels, part, [&] { return load(walk.next()); });
    });
  });
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
