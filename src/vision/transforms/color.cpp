#include "vision/transforms/color.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "vision/pixels.h"

namespace stoker::vision {
namespace {

constexpr const char* kColorName = "changing an image's colours";

using LookupTable = std::array<uint8_t, 256>;
using Histogram = std::array<int64_t, 256>;

uint8_t to_byte(float value) {
  return static_cast<uint8_t>(std::clamp(static_cast<int>(value), 0, 255));
}

/// A factor of 0 gives `base`, 1 gives `value`, and more goes beyond it.
uint8_t blend_from(float base, float value, float factor) {
  return to_byte(base + (factor * (value - base)));
}

/// The weights are those of ITU-R BT.601.
uint8_t luminance(const uint8_t* rgb) {
  return static_cast<uint8_t>(((19'595 * rgb[0]) + (38'470 * rgb[1]) + (7'471 * rgb[2]) + 32'768) / 65'536);
}

Raster rgb_or_grey(const Image& image) {
  Raster raster(image, kColorName);
  if (raster.channels() != 1 && raster.channels() != 3) {
    throw DataError(fmt::format("{} needs 1 or 3 channels, but it has {}", kColorName, raster.channels()));
  }
  return raster;
}

template <class Function>
LookupTable tabulate(const Function& function) {
  LookupTable table{};
  std::ranges::generate(table, [&, value = 0]() mutable { return static_cast<uint8_t>(function(value++)); });
  return table;
}

Image map_values(const Image& image, const LookupTable& table) {
  const Raster from(image, kColorName);
  const Raster to(from.size(), from.channels());
  std::ranges::transform(from.bytes(), to.bytes().begin(), [&](uint8_t value) { return table[value]; });
  return Image(to.pixels(), image.mask());
}

Image map_each_channel(const Image& image, LookupTable (*table_for)(const Histogram&)) {
  const Raster from(image, kColorName);
  const Raster to(from.size(), from.channels());
  const std::span<const uint8_t> in = from.bytes();
  const std::span<uint8_t> out = to.bytes();
  const auto channels = static_cast<size_t>(from.channels());
  for (size_t channel = 0; channel < channels; ++channel) {
    Histogram counts{};
    for (size_t i = channel; i < in.size(); i += channels) {
      ++counts[in[i]];
    }
    const LookupTable table = table_for(counts);
    for (size_t i = channel; i < in.size(); i += channels) {
      out[i] = table[in[i]];
    }
  }
  return Image(to.pixels(), image.mask());
}

/// Calls `change(in, out)` with each pixel's three values. A grey image has no colour to change.
template <class Change>
Image map_colours(const Image& image, const Change& change) {
  const Raster from = rgb_or_grey(image);
  if (from.channels() == 1) {
    return image;
  }
  const Raster to(from.size(), 3);
  const std::span<const uint8_t> in = from.bytes();
  uint8_t* out = to.row(0);
  for (size_t i = 0; i < in.size(); i += 3) {
    change(&in[i], out + i);
  }
  return Image(to.pixels(), image.mask());
}

int lowest_value(const Histogram& counts) {
  return static_cast<int>(std::ranges::find_if(counts, [](int64_t count) { return count > 0; }) - counts.begin());
}

int highest_value(Histogram counts) {
  std::ranges::reverse(counts);
  return 255 - lowest_value(counts);
}

LookupTable stretching_table(const Histogram& counts) {
  const int low = lowest_value(counts);
  const int high = highest_value(counts);
  return tabulate(
      [&](int value) { return high > low ? std::clamp((value - low) * 255 / (high - low), 0, 255) : value; });
}

LookupTable flattening_table(const Histogram& counts) {
  Histogram below{};
  std::exclusive_scan(counts.begin(), counts.end(), below.begin(), int64_t{0});
  const int64_t per_level = below.at(static_cast<size_t>(highest_value(counts))) / 255;
  return tabulate([&](int value) {
    return per_level > 0 ? std::min<int64_t>((below.at(static_cast<size_t>(value)) + (per_level / 2)) / per_level, 255)
                         : value;
  });
}

/// Keeps the largest and the smallest of the three values, and moves along the hexagon of hues between them.
void turn_hue(const uint8_t* in, uint8_t* out, float sixths) {
  const auto [low, high] = std::minmax({in[0], in[1], in[2]});
  const auto chroma = static_cast<float>(high - low);
  const size_t peak = in[0] == high ? 0 : 2 - static_cast<size_t>(in[1] == high);
  const auto lean = static_cast<float>(in[(peak + 1) % 3] - in[(peak + 2) % 3]);
  const float hue = static_cast<float>(2 * peak) + (lean / std::max(chroma, 1.0F)) + sixths;
  for (int channel = 0; channel < 3; ++channel) {
    const float offset = hue - static_cast<float>(2 * channel) + 15;  // It is positive, and 3 modulo 6 at the peak.
    const int whole_turns = static_cast<int>(offset) / 6;
    const float distance = std::abs(offset - static_cast<float>(6 * whole_turns) - 3);
    out[channel] = to_byte(static_cast<float>(high) - (chroma * std::clamp(distance - 1, 0.0F, 1.0F)) + 0.5F);
  }
}

}  // namespace

Image adjust_brightness(const Image& image, double factor) {
  return map_values(image, tabulate([&](int value) { return to_byte(static_cast<float>(value * factor)); }));
}

Image adjust_contrast(const Image& image, double factor) {
  const Image decoded(image.pixels(), image.mask());
  const Raster grey(to_grayscale(decoded), kColorName);
  const std::span<const uint8_t> values = grey.bytes();
  const float mean =
      static_cast<float>(std::accumulate(values.begin(), values.end(), int64_t{0})) / static_cast<float>(values.size());
  return map_values(decoded, tabulate([&](int value) {
                      return blend_from(mean, static_cast<float>(value), static_cast<float>(factor));
                    }));
}

Image adjust_saturation(const Image& image, double factor) {
  return map_colours(image, [strength = static_cast<float>(factor)](const uint8_t* in, uint8_t* out) {
    const float grey = luminance(in);
    std::transform(in, in + 3, out, [&](uint8_t value) { return blend_from(grey, value, strength); });
  });
}

Image adjust_hue(const Image& image, double turn) {
  return map_colours(
      image, [sixths = static_cast<float>(6 * turn)](const uint8_t* in, uint8_t* out) { turn_hue(in, out, sixths); });
}

/// Blends from a blur that weights a pixel five times as much as each of its eight neighbours. The border stays.
Image adjust_sharpness(const Image& image, double factor) {
  const Raster from(image, kColorName);
  const Raster to(from.size(), from.channels());
  std::ranges::copy(from.bytes(), to.bytes().begin());
  const auto strength = static_cast<float>(factor);
  const int64_t next = from.channels();
  const int64_t below = from.size().width * next;
  for (int64_t y = 1; y + 1 < from.size().height; ++y) {
    const uint8_t* in = from.row(y);
    uint8_t* out = to.row(y);
    const auto column = [=](int64_t i) { return in[i - below] + in[i] + in[i + below]; };
    for (int64_t i = next; i < below - next; ++i) {
      const int blurred = (column(i - next) + column(i) + column(i + next) + (4 * in[i]) + 6) / 13;
      out[i] = blend_from(static_cast<float>(blurred), in[i], strength);
    }
  }
  return Image(to.pixels(), image.mask());
}

Image posterize(const Image& image, int64_t bits) {
  const int step = static_cast<int>(256U >> static_cast<unsigned>(bits));
  return map_values(image, tabulate([&](int value) { return value - (value % step); }));
}

Image solarize(const Image& image, double threshold) {
  return map_values(image, tabulate([&](int value) { return value < threshold ? value : 255 - value; }));
}

Image autocontrast(const Image& image) {
  return map_each_channel(image, stretching_table);
}

Image equalize(const Image& image) {
  return map_each_channel(image, flattening_table);
}

Image to_grayscale(const Image& image) {
  const Raster from = rgb_or_grey(image);
  if (from.channels() == 1) {
    return image;
  }
  const Raster to(from.size(), 1);
  const uint8_t* in = from.row(0);
  for (uint8_t& value : to.bytes()) {
    value = luminance(in);
    in += 3;
  }
  return Image(to.pixels(), image.mask());
}

}  // namespace stoker::vision
