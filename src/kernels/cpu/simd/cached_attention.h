#pragma once

#include "kernels/cpu/simd/softmax.h"

namespace stoker::simd::STOKER_INSTRUCTION_SET {

inline float dot(const float* a, const float* b, int64_t count) {
  Floats sums{};
  for_each_vector(count, [&](int64_t i, auto part) { sums += load(a + i, part) * load(b + i, part); });
  return sum_of(sums);
}

/// The loops go token by token, because all heads of one token are adjacent in memory.
inline void attend_cached(const CachedQuery& query, float* output, float* scratch) {
  const int64_t width = query.width;
  const OutputRows weights{scratch, round_up(query.num_tokens, kLanes)};
  for (int64_t head = 0; head < query.heads && query.num_tokens > 0; ++head) {
    store(weights[head + 1] - kLanes, splat(kNever));
  }
  for (int64_t place = 0; place < query.num_tokens; ++place) {
    const CachedToken token = query.tokens[place];
    for (int64_t head = 0; head < query.heads; ++head) {
      const float score =
          dot(query.query + (head * width), token.key + (head / query.group * width), width) * query.scale;
      weights[head][place] = query.bias.data != nullptr ? score + query.bias[head][token.column] : score;
    }
  }
  for (int64_t head = 0; head < query.heads; ++head) {
    softmax(weights[head], weights.stride);
  }
  std::memset(output, 0, static_cast<size_t>(query.heads * width) * sizeof(float));
  for (int64_t place = 0; place < query.num_tokens; ++place) {
    for (int64_t head = 0; head < query.heads; ++head) {
      const float* value = query.tokens[place].value + (head / query.group * width);
      for_each_vector(width, [=, sums = output + (head * width), weight = weights[head][place]](int64_t i, auto part) {
        store(sums + i, load(sums + i, part) + (load(value + i, part) * weight), part);
      });
    }
  }
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
