#pragma once

#include <limits>

#include "kernels/cpu/simd/functions.h"

namespace stoker::simd::STOKER_INSTRUCTION_SET {

inline constexpr float kNever = -std::numeric_limits<float>::infinity();

inline float greatest_in(const float* values, int64_t count) {
  Floats greatest = splat(kNever);
  for_each_vector(count, [&](int64_t i, auto part) {
    greatest = greater_of(greatest, padded(load(values + i, part), kNever, part));
  });
  return greatest_of(greatest);
}

/// Stores e^(value - greatest) for each value, and returns their sum.
inline float exponentiate(const float* values, int64_t count, float greatest, float* output) {
  Floats sums{};
  for_each_vector(count, [&](int64_t i, auto part) {
    const Floats powers = exponential(padded(load(values + i, part), kNever, part) - greatest);
    store(output + i, powers, part);
    sums += powers;
  });
  return sum_of(sums);
}

/// Works in place, on whole vectors. A row of minus infinity gives zeros, and a NaN propagates.
inline void softmax(float* values, int64_t count) {
  const float greatest = greatest_in(values, count);
  const float sum = exponentiate(values, count, greatest == kNever ? 0 : greatest, values);
  const float scale = sum == 0 ? 0 : 1 / sum;
  for (int64_t i = 0; i < count; i += kLanes) {
    store(values + i, load(values + i) * scale);
  }
}

inline float cross_entropy(const LogitRow& row) {
  const float* logits = row.logits;
  const float greatest = greatest_in(logits, row.classes);
  const float spread = row.smoothing / static_cast<float>(row.classes);
  float loss = (1 - row.smoothing) * (greatest - logits[row.label]);
  if (row.smoothing > 0) {
    Floats gaps{};
    for_each_vector(row.classes,
                    [&](int64_t i, auto part) { gaps += padded(greatest - load(logits + i, part), 0, part); });
    loss += spread * sum_of(gaps);
  }
  const auto gradient_of = [scale = row.gradient_scale, spread](Floats powers, float sum) {
    return (powers * (scale / sum)) - (scale * spread);
  };
  const float of_label = row.gradient_scale * (1 - row.smoothing);
  if (const Part all{row.classes}; row.classes <= kLanes) {  // Reading back a partial store would stall.
    const Floats powers = exponential(padded(load(logits, all), kNever, all) - greatest);
    const float sum = sum_of(powers);
    const Floats at_label = lane_numbers() == static_cast<int32_t>(row.label) ? splat(of_label) : Floats{};
    store(row.gradient, gradient_of(powers, sum) - at_label, all);
    return loss + __builtin_logf(sum);
  }
  const float sum = exponentiate(logits, row.classes, greatest, row.gradient);
  if (row.differentiates) {
    for_each_vector(row.classes, [&, powers = row.gradient](int64_t i, auto part) {
      store(powers + i, gradient_of(load(powers + i, part), sum), part);
    });
    row.gradient[row.label] -= of_label;
  }
  return loss + __builtin_logf(sum);
}

inline int64_t find_above(const float* values, int64_t start, int64_t count, float threshold) {
  while (start + kLanes <= count && !any(load(values + start) > threshold)) {
    start += kLanes;
  }
  while (start < count && !(values[start] > threshold)) {
    ++start;
  }
  return start;
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
