#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/vectors.h"

// This file transposes squares of values in the registers.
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

/// Calls `take` with each of the source's first columns, as a vector of its first `rows` rows and then zeros.
template <class Value, class Columns, class Take>
[[gnu::always_inline]] inline void read_columns(Strided<const Value> source, int64_t rows, Columns columns,
                                                const Take& take) {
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
template <class Value, class Columns, class Give>
[[gnu::always_inline]] inline void write_columns(Strided<Value> target, int64_t rows, Columns columns,
                                                 const Give& give) {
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

/// `rows` and `columns` describe the source.
inline void transpose(Rows source, int64_t rows, int64_t columns, OutputRows target) {
  for_each_vector(rows, [=](int64_t row, auto height) {
    for_each_vector(columns, [=](int64_t column, auto width) {
      float* next = target[column] + row;
      read_columns(Rows{source[row] + column, source.stride}, count_of(height), width,
                   [&](Floats values) { store(std::exchange(next, next + target.stride), values, height); });
    });
  });
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
