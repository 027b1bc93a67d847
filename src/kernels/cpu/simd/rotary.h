#pragma once

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/vectors.h"

namespace stoker::simd::STOKER_INSTRUCTION_SET {

inline void rotate(const RotaryRow& row, const float* input, float* output) {
  for (int64_t start = 0; start < 2 * row.heads * row.half; start += 2 * row.half) {
    for_each_vector(row.half, [=](int64_t i, auto part) {
      const Floats cosine = load(row.cosines + i, part);
      const Floats sine = load(row.sines + i, part) * row.direction;
      const Floats first = load(input + start + i, part);
      const Floats second = load(input + start + row.half + i, part);
      store(output + start + i, (first * cosine) - (second * sine), part);
      store(output + start + row.half + i, (second * cosine) + (first * sine), part);
    });
  }
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
