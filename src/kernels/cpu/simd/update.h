#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/vectors.h"
#include "kernels/quantized_moments.h"

// This file has the kernels of an optimizer step.
namespace stoker::simd::STOKER_INSTRUCTION_SET {

inline double sum_squares(const float* values, int64_t count) {
  constexpr int64_t kRun = 64 * kLanes;  // A run this short loses no precision in float32.
  double total = 0;
  for (int64_t start = 0; start < count; start += kRun) {
    Floats sums{};
    for_each_vector(std::min(kRun, count - start), [&](int64_t i, auto part) {
      const Floats own = load(values + start + i, part);
      sums += own * own;
    });
    total += sum_of(sums);
  }
  return total;
}

/// The moments of a weight that gets no gradient decay into denormal numbers, on which many processors are slow.
inline Floats without_denormals(Floats values) {
  constexpr float kLeast = 4 * std::numeric_limits<float>::min();
  return (values < 0.0F ? -values : values) < kLeast ? Floats{} : values;
}

inline void adam(const AdamStep& step, const AdamTensors& tensors, int64_t count) {
  const bool decays = step.gradient_decay != 0 || step.parameter_scale != 1;
  for_each_vector(count, [=](int64_t i, auto part) {
    Floats gradient = load(tensors.gradient + i, part) * step.gradient_scale;
    Floats mean = load(tensors.mean + i, part);
    Floats square = load(tensors.square + i, part);
    if (!decays && !any((gradient != 0.0F) | (mean != 0.0F) | (square != 0.0F))) {
      return;  // Nothing would change, as for the embedding of a token that was never seen.
    }
    const Floats parameter = load(tensors.parameter + i, part);
    if (step.gradient_decay != 0) {
      gradient += parameter * step.gradient_decay;
    }
    mean = without_denormals(mean + ((gradient - mean) * step.one_minus_beta1));
    square = without_denormals((square * step.beta2) + (gradient * step.one_minus_beta2 * gradient));
    const Floats spread = (square_root(square) * step.spread_scale) + step.epsilon;
    store(tensors.mean + i, mean, part);
    store(tensors.square + i, square, part);
    store(tensors.parameter + i, (parameter * step.parameter_scale) - (mean / spread * step.step_size), part);
  });
}

inline void adam_8bit(const AdamStep& step, const QuantizedAdamBlock& block, int64_t count) {
  std::array<float, kMomentBlock> mean_memory{};
  std::array<float, kMomentBlock> square_memory{};
  float* means = mean_memory.data();
  float* squares = square_memory.data();
  const auto magnitude = [](auto values) { return values < 0.0F ? -values : values; };
  const float mean_scale = block.scales[0];
  const float square_scale = block.scales[1];
  for (int64_t i = 0; i < count; ++i) {
    const float mean = static_cast<float>(block.mean[i]) * (1 / kLargestMeanCode);
    const float root = static_cast<float>(block.square[i]) * (1 / kLargestSquareCode);
    means[i] = mean * magnitude(mean) * mean_scale;
    squares[i] = (root * root) * (root * root) * square_scale;
  }
  adam(step, {.parameter = block.parameter, .gradient = block.gradient, .mean = means, .square = squares}, count);

  Floats largest_mean = splat(kLeastMomentScale);
  Floats largest_square = largest_mean;
  for (int64_t i = 0; i < kMomentBlock; i += kLanes) {
    largest_mean = greater_of(largest_mean, magnitude(load(means + i)));
    largest_square = greater_of(largest_square, load(squares + i));
  }
  const float per_mean = 1 / (block.scales[0] = greatest_of(largest_mean));
  const float per_square = 1 / (block.scales[1] = greatest_of(largest_square));
  const auto round_down = [](Floats values) {
    return __builtin_convertvector(__builtin_convertvector(values, Ints), Floats);
  };
  for (int64_t i = 0; i < kMomentBlock; i += kLanes) {
    const Floats positions = __builtin_convertvector(lane_numbers(), Floats) + static_cast<float>(i);
    const Floats turns = (positions * kDitherOfPosition) + block.dither;
    const Floats dither = turns - round_down(turns);
    const Floats mean = load(means + i);
    const Floats squared = magnitude(mean) * per_mean * (kLargestMeanCode * kLargestMeanCode);
    const Floats below = round_down(square_root(squared));
    const Floats mean_code = below + round_down(((squared - (below * below)) / (below + below + 1.0F)) + dither);
    const Floats square_code = (square_root(square_root(load(squares + i) * per_square)) * kLargestSquareCode) + dither;
    store(means + i, mean < 0.0F ? -mean_code : mean_code);
    store(squares + i, greater_of(square_code, splat(1)));
  }
  int8_t* mean_codes = block.mean;
  uint8_t* square_codes = block.square;
  for (int64_t i = 0; i < count; ++i) {
    mean_codes[i] = static_cast<int8_t>(means[i]);
    square_codes[i] = static_cast<uint8_t>(squares[i]);
  }
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
