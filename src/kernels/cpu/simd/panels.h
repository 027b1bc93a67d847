#pragma once

#include <algorithm>

#include "kernels/cpu/simd/transpose.h"

// This file packs a GEMM's operands in the order in which its tiles read them.
namespace stoker::simd::STOKER_INSTRUCTION_SET {

/// A tile's accumulators fill three quarters of the registers.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kTileVectors = kLanes / 4;
inline constexpr int64_t kTileColumns = kTileVectors * kLanes;

/// Holds a right operand as consecutive strips of `kTileColumns` columns and `depth` rows.
struct Panels {
  const float* data;
  int64_t depth;
};

constexpr int64_t panels_size(int64_t depth, int64_t columns) {
  return depth * round_up(columns, kTileColumns);
}

inline Panels pack_right(Matrix right, int64_t depth, int64_t columns, float* room) {
  const auto place = [=](int64_t row, int64_t column) {
    return room + (column / kTileColumns * kTileColumns * depth) + (row * kTileColumns) + (column % kTileColumns);
  };
  if (right.column_stride == 1) {
    for (int64_t row = 0; row < depth; ++row) {
      const float* source = right.from(row, 0).data;
      for_each_vector(columns, [=](int64_t i, auto part) {
        __builtin_prefetch(source + (8 * right.row_stride) + i);
        store(place(row, i), load(source + i, part));
      });
    }
    return {room, depth};
  }
  for (int64_t row = 0; columns % kLanes != 0 && row < depth; ++row) {
    store(place(row, columns / kLanes * kLanes), Floats{});
  }
  for (int64_t column = 0; column < columns; column += kTileColumns) {
    transpose({right.from(0, column).data, right.column_stride}, std::min(kTileColumns, columns - column), depth,
              {place(0, column), kTileColumns});
  }
  return {room, depth};
}

/// Packs a column-major left operand into column-major strips of `kTileRows` rows.
inline void pack_left(Matrix left, int64_t rows, int64_t depth, float* room) {
  const int64_t whole = rows / kTileRows * kTileRows;
  for (int64_t step = 0; step < depth; ++step) {
    const float* source = left.from(0, step).data;
    float* target = room + (step * kTileRows);
    for (int64_t row = 0; row < whole; row += kTileRows) {
      __builtin_prefetch(source + (8 * left.column_stride) + row);
      std::memcpy(target + (row * depth), source + row, kTileRows * sizeof(float));
    }
    for (int64_t row = whole; row < rows; ++row) {
      target[(whole * depth) + row - whole] = source[row];
    }
  }
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
