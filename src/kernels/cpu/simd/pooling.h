#pragma once

#include <limits>

#include "kernels/cpu/simd/bands.h"

// Max pooling stores no indices. The backward pass finds each window's maximum again.
namespace stoker::simd::STOKER_INSTRUCTION_SET {

/// Covers the pixels of an axis from `begin` to before `end`.
struct Window {
  int64_t begin;
  int64_t end;
};

inline Window window_of(const PoolingAxis& axis, int64_t position, int64_t length) {
  const int64_t begin = (position * axis.stride) - axis.padding;
  return {std::max<int64_t>(begin, 0), std::min(begin + axis.size, length)};
}

/// Returns how many output rows make a band that stays in the cache.
inline int64_t pooled_rows_at_once(const Pooling& pooling) {
  constexpr int64_t kPixelsAtOnce = 2048;
  return std::max(kPixelsAtOnce / (pooling.input.width * pooling.down.stride), pooling.down.size);
}

/// No band is larger than this. A window's padding can make the output one pixel wider than the input.
inline int64_t pooling_band_size(const Pooling& pooling) {
  const int64_t rows = (pooled_rows_at_once(pooling) * pooling.down.stride) + (2 * pooling.down.size);
  return (std::min(rows, pooling.input.height) + 1) * (pooling.input.width + 1) * kLanes;
}

inline int64_t pooling_scratch(const Pooling& pooling) {
  return 3 * pooling_band_size(pooling);
}

struct Maximum {
  Floats value;
  /// This counts the window's pixels.
  Ints place;
};

/// As in LibTorch, the first of equal values wins, and so does the last NaN.
[[gnu::always_inline]] inline Maximum maximum_in(const Band& band, Window rows, Window columns) {
  Maximum best{splat(-std::numeric_limits<float>::infinity()), Ints{}};
  Ints place{};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column, place += 1) {
      const Floats value = load(band.at(row, column));
      const Ints wins = (value > best.value) | (value != value);  // NOLINT(misc-redundant-expression): it finds NaN.
      best = {wins ? value : best.value, wins ? place : best.place};
    }
  }
  return best;
}

/// Calls `visit` with each output pixel of the band, and with its window's rows and columns.
template <class Visit>
[[gnu::always_inline]] inline void for_each_window(const Pooling& pooling, const Band& outputs, const Visit& visit) {
  for (int64_t row = outputs.top; row < outputs.top + outputs.rows; ++row) {
    const Window rows = window_of(pooling.down, row, pooling.input.height);
    for (int64_t column = 0; column < outputs.width; ++column) {
      visit(outputs.at(row, column), rows, window_of(pooling.across, column, pooling.input.width));
    }
  }
}

inline void max_pool(const Pooling& pooling, int64_t image, int64_t first_channel, const OutputImages& output,
                     float* scratch) {
  const Images& input = pooling.input;
  const int64_t step = pooled_rows_at_once(pooling);
  for (int64_t channel = first_channel; channel < std::min(first_channel + kMostLanes, input.channels);
       channel += kLanes) {
    for (int64_t row = 0; row < output.height; row += step) {
      const Band outputs{scratch, row, 0, std::min(step, output.height - row), output.width};
      const int64_t top = window_of(pooling.down, row, input.height).begin;
      const int64_t bottom = window_of(pooling.down, row + outputs.rows - 1, input.height).end;
      const Band inputs{scratch + pooling_band_size(pooling), top, 0, bottom - top, input.width};
      read_band(input, image, channel, inputs);
      for_each_window(pooling, outputs, [&](float* pixel, Window rows, Window columns) {
        store(pixel, maximum_in(inputs, rows, columns).value);
      });
      write_band(outputs, output, image, channel);
    }
  }
}

inline void scatter_to_maxima(const Pooling& pooling, const Band& inputs, const Band& given, const Band& sums) {
  sums.clear();
  for_each_window(pooling, given, [&](const float* pixel, Window rows, Window columns) {
    const Floats gradient = load(pixel);
    const Ints winner = maximum_in(inputs, rows, columns).place;
    Ints place{};
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column, place += 1) {
        store(sums.at(row, column), load(sums.at(row, column)) + (place == winner ? gradient : Floats{}));
      }
    }
  });
}

inline void max_pool_backward(const Pooling& pooling, int64_t image, int64_t first_channel, const Images& gradient,
                              const OutputImages& of_input, float* scratch) {
  const Images& input = pooling.input;
  const int64_t step = pooled_rows_at_once(pooling);
  const int64_t room = pooling_band_size(pooling);
  for (int64_t channel = first_channel; channel < std::min(first_channel + kMostLanes, input.channels);
       channel += kLanes) {
    // Each turn completes the input rows from its first window up to the next turn's, which earlier windows reach too.
    for (int64_t row = 0; row < gradient.height; row += step) {
      const int64_t first = std::max<int64_t>(row - ((pooling.down.size - 1) / pooling.down.stride), 0);
      const int64_t end = std::min(row + step, gradient.height);
      const Window completed{window_of(pooling.down, row, input.height).begin,
                             end < gradient.height ? window_of(pooling.down, end, input.height).begin : input.height};
      const int64_t top = window_of(pooling.down, first, input.height).begin;
      const int64_t bottom = std::max(window_of(pooling.down, end - 1, input.height).end, completed.end);
      const Band given{scratch, first, 0, end - first, gradient.width};
      const Band inputs{scratch + room, top, 0, bottom - top, input.width};
      const Band sums{scratch + (2 * room), top, 0, bottom - top, input.width};
      read_band(gradient, image, channel, given);
      read_band(input, image, channel, inputs);
      scatter_to_maxima(pooling, inputs, given, sums);
      write_band({sums.at(completed.begin, 0), completed.begin, 0, completed.end - completed.begin, input.width},
                 of_input, image, channel);
    }
  }
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
