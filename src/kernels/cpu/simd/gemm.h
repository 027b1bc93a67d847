#pragma once

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/tiles.h"

// This file splits a GEMM into blocks that stay in the caches.
namespace stoker::simd::STOKER_INSTRUCTION_SET {

inline constexpr int64_t kMostDepth = 512;
/// The packed right operand takes half of a 512 kB L2 cache.
inline constexpr int64_t kPanelsRoom = int64_t{1} << 16;
inline constexpr int64_t kRowsAtOnce = 8 * kTileRows;
/// With this many rows or fewer, packing the right operand would be a large part of the GEMM's cost.
inline constexpr int64_t kFewRows = 128;

/// Splits `count` into the fewest equal pieces, each at most `most` and a multiple of `unit`, and returns their size.
constexpr int64_t piece_size(int64_t count, int64_t most, int64_t unit) {
  const int64_t pieces = (count + most - 1) / most;
  return round_up((count + pieces - 1) / pieces, unit);
}

inline void activate_rows(const GemmProblem& problem, int64_t first_row, int64_t rows, int64_t first_column,
                          int64_t columns) {
  const bool is_dense =
      columns == problem.result.stride && (problem.slopes.data == nullptr || columns == problem.slopes.stride);
  const int64_t step = is_dense ? rows : 1;
  for (int64_t row = first_row; problem.activation != Activation::None && row < first_row + rows; row += step) {
    float* values = problem.result[row] + first_column;
    activate(problem.activation, values, step * columns, values,
             problem.slopes.data != nullptr ? problem.slopes[row] + first_column : nullptr);
  }
}

/// `after` gets each strip's first row and height while the strip is still in the L1 cache.
template <class After>
void multiply_strips(const Block& block, float* left_room, const After& after) {
  constexpr int64_t kFloatsInL1 = 8192;
  const bool packs = block.left.column_stride != 1 && block.depth * block.left.column_stride > kFloatsInL1;
  for (int64_t row = 0; row < block.rows; row += kTileRows) {
    Block strip = strip_of(block, row);
    if (packs && row % kRowsAtOnce == 0) {
      pack_left(strip.left, std::min(kRowsAtOnce, block.rows - row), block.depth, left_room);
    }
    if (packs) {
      strip.left = {left_room + (row % kRowsAtOnce * block.depth), 1, kTileRows};
    }
    multiply_strip(strip);
    after(row, strip.rows);
  }
}

inline void multiply_by_panels(const GemmProblem& problem, float* scratch) {
  // A left operand that needs packing is packed again for each block of columns, so those are made wider.
  const int64_t depth_step = piece_size(problem.depth, kMostDepth / (problem.left.column_stride == 1 ? 1 : 2), 16);
  const int64_t column_step =
      piece_size(problem.columns, kPanelsRoom / depth_step / kTileColumns * kTileColumns, kTileColumns);
  for (int64_t column = 0; column < problem.columns; column += column_step) {
    const int64_t columns = std::min(column_step, problem.columns - column);
    const OutputRows result{problem.result.data + column, problem.result.stride};
    const Rows bias{problem.bias != nullptr ? problem.bias + column : nullptr, 0};
    for (int64_t done = 0; done < problem.depth; done += depth_step) {
      const int64_t depth = std::min(depth_step, problem.depth - done);
      const Block block{.rows = problem.rows,
                        .columns = columns,
                        .depth = depth,
                        .left = problem.left.from(0, done),
                        .right = pack_right(problem.right.from(done, column), depth, columns, scratch),
                        .result = result,
                        .start = done > 0 || problem.accumulates ? Rows{result.data, result.stride} : bias};
      multiply_strips(block, scratch + kPanelsRoom, [&](int64_t row, int64_t rows) {
        activate_rows(problem, row, done + depth == problem.depth ? rows : 0, column, columns);
      });
    }
  }
}

/// Computes the transposed result, so that a large weight is read once and never packed.
inline void multiply_few_rows(const GemmProblem& problem, float* scratch) {
  const int64_t depth_step = piece_size(problem.depth, kMostDepth, 16);
  const int64_t lanes = round_up(problem.rows, kLanes);
  const OutputRows sums{scratch, lanes};
  float* room = sums[kRowsAtOnce];
  const auto panels_at = [&](int64_t done) { return room + panels_size(done, lanes); };
  for (int64_t done = 0; done < problem.depth; done += depth_step) {
    pack_right(problem.left.transposed().from(done, 0), std::min(depth_step, problem.depth - done), problem.rows,
               panels_at(done));
  }
  for (int64_t column = 0; column < problem.columns; column += kRowsAtOnce) {
    const int64_t columns = std::min(kRowsAtOnce, problem.columns - column);
    for (int64_t i = 0; i < columns; ++i) {
      const Floats bias = splat(problem.bias != nullptr ? problem.bias[column + i] : 0);
      for_each_vector(lanes, [&](int64_t lane, auto /*part*/) { store(sums[i] + lane, bias); });
    }
    for (int64_t row = 0; row < columns; row += kTileRows) {
      for (int64_t done = 0; done < problem.depth; done += depth_step) {
        const int64_t depth = std::min(depth_step, problem.depth - done);
        multiply_strip({.rows = std::min(kTileRows, columns - row),
                        .columns = lanes,
                        .depth = depth,
                        .left = problem.right.transposed().from(column + row, done),
                        .right = {panels_at(done), depth},
                        .result = {sums[row], lanes},
                        .start = {sums[row], lanes}});
      }
    }
    transpose({sums.data, lanes}, columns, problem.rows, {problem.result.data + column, problem.result.stride});
    activate_rows(problem, 0, problem.rows, column, columns);
  }
}

inline void pack_panel(const Matrix& right, int64_t depth, int64_t columns, float* panel) {
  pack_right(right, depth, columns, panel);
}

inline void multiply_panel(const PanelProblem& problem) {
  constexpr int64_t kDepthInL1 = 128;
  for (int64_t done = 0; done < problem.depth; done += kDepthInL1) {
    const int64_t depth = std::min(kDepthInL1, problem.depth - done);
    multiply_block({.rows = problem.rows,
                    .columns = problem.columns,
                    .depth = depth,
                    .left = {problem.left.data + done, problem.left.stride, 1},
                    .right = {problem.panel + (done * kTileColumns), depth},
                    .result = problem.result,
                    .start = {problem.result.data, problem.result.stride}});
  }
}

inline void gemm(const GemmProblem& problem, float* scratch) {
  const bool has_few_rows = problem.rows <= kFewRows && problem.columns >= 2 * problem.rows &&
                            problem.right.row_stride == 1 && !problem.accumulates &&
                            panels_size(problem.depth + kRowsAtOnce, problem.rows) <= kGemmScratch;
  has_few_rows ? multiply_few_rows(problem, scratch) : multiply_by_panels(problem, scratch);
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
