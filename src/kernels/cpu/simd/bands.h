#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/vectors.h"

// The image kernels work on one vector of channels for each pixel. This file moves a few rows at a time between that
// layout and the caller's, while they are in the cache, so that no tensor ever has to change its layout.
namespace stoker::simd::STOKER_INSTRUCTION_SET {

using Square = std::array<Floats, kLanes>;

template <int64_t Distance, int64_t... Lane>
[[gnu::always_inline]] inline void swap_blocks(Floats& upper, Floats& lower,
                                               std::integer_sequence<int64_t, Lane...> /*lanes*/) {
  const Floats old = upper;
  upper = __builtin_shufflevector(old, lower, ((Lane & Distance) == 0 ? Lane : kLanes + Lane - Distance)...);
  lower = __builtin_shufflevector(old, lower, ((Lane & Distance) == 0 ? Lane + Distance : kLanes + Lane)...);
}

template <int64_t Distance = kLanes / 2>
[[gnu::always_inline]] inline void transpose_square(Square& square) {
#pragma GCC unroll 16
  for (int64_t row = 0; row < kLanes; ++row) {
    if ((row & Distance) == 0) {
      swap_blocks<Distance>(square[row], square[row | Distance], std::make_integer_sequence<int64_t, kLanes>());
    }
  }
  if constexpr (Distance > 1) {
    transpose_square<Distance / 2>(square);
  }
}

constexpr int64_t count_of(Whole /*all*/) {
  return kLanes;
}
constexpr int64_t count_of(Part part) {
  return part.count;
}

/// Calls `take` with each of the source's first columns, as a vector of its first `rows` rows and then zeros.
template <class Columns, class Take>
[[gnu::always_inline]] inline void read_columns(Rows source, int64_t rows, Columns columns, const Take& take) {
  Square square;
#pragma GCC unroll 16
  for (int64_t row = 0; row < kLanes; ++row) {
    square[row] = row < rows ? load(source[row], columns) : Floats{};
  }
  transpose_square(square);
#pragma GCC unroll 16
  for (int64_t column = 0; column < kLanes; ++column) {
    if (column < count_of(columns)) {
      take(square[column]);
    }
  }
}

/// Does the reverse, with the columns that `give` returns.
template <class Columns, class Give>
[[gnu::always_inline]] inline void write_columns(OutputRows target, int64_t rows, Columns columns, const Give& give) {
  Square square;
#pragma GCC unroll 16
  for (int64_t column = 0; column < kLanes; ++column) {
    square[column] = column < count_of(columns) ? give() : Floats{};
  }
  transpose_square(square);
#pragma GCC unroll 16
  for (int64_t row = 0; row < kLanes; ++row) {
    if (row < rows) {
      store(target[row], square[row], columns);
    }
  }
}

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
inline void prefetch_next_planes(const float* pixels, int64_t plane) {
#pragma GCC unroll 16
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    __builtin_prefetch(pixels + ((kLanes + lane) * plane), 0, 2);
  }
}

/// Fills the band from one vector of channels. What lies beyond the image's edges is left as it was.
inline void read_band(const Images& images, int64_t image, int64_t channel, const Band& band) {
  PixelWalk walk(band, images.height, images.width);
  const float* source = images.at(image, channel, walk.first_row());
  const int64_t channels = std::min(kLanes, images.channels - channel);
  if (images.is_channels_last) {
    for (int64_t pixel = 0; pixel < walk.count(); ++pixel) {
      store(walk.next(), load(source + (pixel * images.channels), Part{channels}));
    }
    return;
  }
  const int64_t plane = images.height * images.width;
  for_each_vector(walk.count(), [&](int64_t pixel, auto part) {
    prefetch_next_planes(source + pixel, plane);
    read_columns({source + pixel, plane}, channels, part, [&](Floats values) { store(walk.next(), values); });
  });
}

inline void write_band(const Band& band, const OutputImages& images, int64_t image, int64_t channel) {
  PixelWalk walk(band, images.height, images.width);
  float* target = images.at(image, channel, walk.first_row());
  const int64_t channels = std::min(kLanes, images.channels - channel);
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
    write_columns({target + pixel, plane}, channels, part, [&] { return load(walk.next()); });
  });
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
