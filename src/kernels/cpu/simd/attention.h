#pragma once

#include "kernels/cpu/simd/dropout.h"
#include "kernels/cpu/simd/softmax.h"
#include "kernels/cpu/simd/tiles.h"

// Attention works on a few queries at a time, and the backward pass recomputes their attention weights.
namespace stoker::simd::STOKER_INSTRUCTION_SET {

inline constexpr int64_t kQueriesAtOnce = 6 * kTileRows;

/// Lays out the scratch memory of one head.
struct HeadRoom {
  HeadRoom(int64_t keys, int64_t width)
      : score_stride(round_up(keys, kLanes) + kLanes),  // A power of two would make rows share cache sets.
        operand(round_up(keys, kTileColumns) * round_up(width, kTileColumns)) {}

  int64_t operand_at(int64_t index) const { return (2 * kQueriesAtOnce * score_stride) + (index * operand); }

  int64_t score_stride;
  int64_t operand;
};

inline int64_t attention_scratch(int64_t keys, int64_t width) {
  return HeadRoom(keys, width).operand_at(3) + panels_size(kQueriesAtOnce, width);
}

inline Matrix matrix_from(const Rows& rows, int64_t first = 0) {
  return {rows[first], rows.stride, 1};
}

inline int64_t keys_seen(const Head& head, int64_t query) {
  return std::clamp<int64_t>(head.seen_by_first + query, 0, head.keys);
}

/// Describes a block of queries, and the keys that the last of them sees.
struct QueryRun {
  QueryRun(const Head& head, int64_t first)
      : first(first),
        count(std::min(kQueriesAtOnce, head.queries - first)),
        keys(keys_seen(head, first + count - 1)),
        lanes(round_up(keys, kLanes)) {}

  int64_t first;
  int64_t count;
  int64_t keys;
  int64_t lanes;
};

/// Computes the attention weights before dropout.
inline void weigh_keys(const Head& head, const QueryRun& run, Panels keys, OutputRows weights) {
  multiply_block({run.count, run.lanes, head.width, matrix_from(head.query, run.first), keys, weights});
  for (int64_t row = 0; row < run.count; ++row) {
    float* scores = weights[row];
    const float* bias = head.bias.data != nullptr ? head.bias[run.first + row] : nullptr;
    const int64_t seen = keys_seen(head, run.first + row);
    for_each_vector(seen, [=, scale = head.scale](int64_t i, auto part) {
      const Floats scaled = load(scores + i) * scale;
      store(scores + i, padded(bias != nullptr ? scaled + load(bias + i, part) : scaled, kNever, part));
    });
    for (int64_t i = 0; head.window > 0 && i < std::min(head.seen_by_first + run.first + row - head.window, seen);
         ++i) {
      scores[i] = kNever;
    }
    softmax(scores, round_up(seen, kLanes));
    for (int64_t i = round_up(seen, kLanes); i < run.lanes; i += kLanes) {
      store(scores + i, Floats{});
    }
  }
}

inline void attend(const Head& head, const OutputRows& output, float* scratch) {
  const HeadRoom room(head.keys, head.width);
  const OutputRows weights{scratch, room.score_stride};
  const Panels keys =
      pack_right(matrix_from(head.key).transposed(), head.width, head.keys, scratch + room.operand_at(0));
  const Panels values = pack_right(matrix_from(head.value), head.keys, head.width, scratch + room.operand_at(1));
  for (int64_t first = 0; first < head.queries; first += kQueriesAtOnce) {
    const QueryRun run(head, first);
    weigh_keys(head, run, keys, weights);
    for (int64_t row = 0; head.dropout.threshold != 0 && row < run.count; ++row) {
      drop(head.dropout, head.first_dropout_row + first + row, weights[row], nullptr, run.lanes, weights[row]);
    }
    multiply_block(
        {run.count, head.width, run.keys, {weights.data, weights.stride, 1}, values, {output[first], output.stride}});
  }
}

/// Applies dropout to one query's `weights`, and turns their gradients, `slopes`, into the gradients of its raw scores.
inline void differentiate_weights(const Head& head, int64_t query, int64_t lanes, float* weights, float* slopes,
                                  float* bias_slopes) {
  const RowDropout random(head.dropout, head.first_dropout_row + query);
  Floats sums{};
  for (int64_t i = 0; i < lanes; i += kLanes) {
    const Floats products = load(slopes + i) * random.factors(i) * load(weights + i);
    store(slopes + i, products);
    sums += products;
  }
  const float mean = sum_of(sums);
  for_each_vector(keys_seen(head, query), [&, scale = head.scale](int64_t i, auto part) {
    const Floats own = load(weights + i);
    const Floats slope = load(slopes + i) - (own * mean);
    store(weights + i, own * random.factors(i));
    store(slopes + i, slope * scale);
    if (bias_slopes != nullptr) {
      store(bias_slopes + i, load(bias_slopes + i, part) + slope, part);
    }
  });
}

inline void attend_backward(const Head& head, const Rows& gradient, const HeadGradients& gradients, float* scratch) {
  const HeadRoom room(head.keys, head.width);
  const OutputRows weights{scratch, room.score_stride};
  const OutputRows slopes{weights[kQueriesAtOnce], room.score_stride};
  const auto across = [&](const Rows& rows, int64_t place) {
    return pack_right(matrix_from(rows).transposed(), head.width, head.keys, scratch + room.operand_at(place));
  };
  const Panels keys_across = across(head.key, 0);
  const Panels values_across = across(head.value, 1);
  const Panels keys = pack_right(matrix_from(head.key), head.keys, head.width, scratch + room.operand_at(2));
  for (int64_t key = 0; !gradients.shares_keys && key < head.keys; ++key) {
    for_each_vector(head.width, [&](int64_t i, auto part) {
      store(gradients.key[key] + i, Floats{}, part);
      store(gradients.value[key] + i, Floats{}, part);
    });
  }
  for (int64_t first = 0; first < head.queries; first += kQueriesAtOnce) {
    const QueryRun run(head, first);
    weigh_keys(head, run, keys_across, weights);
    multiply_block({run.count, run.lanes, head.width, matrix_from(gradient, first), values_across, slopes});
    for (int64_t row = 0; row < run.count; ++row) {
      differentiate_weights(head, first + row, run.lanes, weights[row], slopes[row],
                            gradients.bias.data != nullptr ? gradients.bias[first + row] : nullptr);
    }
    const OutputRows of_queries{gradients.query[first], gradients.query.stride};
    multiply_block({run.count, head.width, run.keys, {slopes.data, slopes.stride, 1}, keys, of_queries});
    const auto add_for_keys = [&](const OutputRows& factors, const Rows& rows, const OutputRows& sums) {
      const Panels packed = pack_right(matrix_from(rows, first), run.count, head.width, scratch + room.operand_at(3));
      multiply_block(
          {run.keys, head.width, run.count, {factors.data, 1, factors.stride}, packed, sums, {sums.data, sums.stride}});
    };
    add_for_keys(weights, gradient, gradients.value);
    add_for_keys(slopes, head.query, gradients.key);
  }
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
