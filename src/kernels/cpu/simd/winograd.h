#pragma once

#include <array>

#include "kernels/cpu/simd/vectors.h"

// These are the transforms of Winograd's F(4 x 4, 3 x 3), which needs 36 products for a tile where a direct convolution
// needs 144. They evaluate polynomials at 0, +-2/3, +-3/2 and infinity, which rounds far less than the usual +-1 and
// +-2.
namespace stoker::simd::STOKER_INSTRUCTION_SET::winograd {

template <size_t Size>
using Line = std::array<Floats, Size>;

inline constexpr int64_t kPoints = 36;
inline constexpr float kNear = 2.0F / 3;
inline constexpr float kFar = 1.5F;
inline constexpr float kNear2 = 4.0F / 9;
inline constexpr float kFar2 = 2.25F;
/// These are the denominators of Lagrange's interpolation.
inline constexpr float kNearShare = 1 / (2 * kNear2 * (kNear2 - kFar2));
inline constexpr float kFarShare = 1 / (2 * kFar2 * (kFar2 - kNear2));

[[gnu::always_inline]] inline Line<6> from_input(const Line<6>& d) {
  const Floats near_even = d[4] - (d[2] * kFar2);
  const Floats near_odd = d[3] - (d[1] * kFar2);
  const Floats far_even = d[4] - (d[2] * kNear2);
  const Floats far_odd = d[3] - (d[1] * kNear2);
  return {d[0] + d[4] - (d[2] * (kNear2 + kFar2)),
          near_even + (near_odd * kNear),
          near_even - (near_odd * kNear),
          far_even + (far_odd * kFar),
          far_even - (far_odd * kFar),
          d[1] + d[5] - (d[3] * (kNear2 + kFar2))};
}

[[gnu::always_inline]] inline Line<6> from_weight(const Line<3>& g) {
  const Floats near = (g[0] + (g[2] * kNear2)) * kNearShare;
  const Floats far = (g[0] + (g[2] * kFar2)) * kFarShare;
  return {g[0],
          near + (g[1] * (kNear * kNearShare)),
          near - (g[1] * (kNear * kNearShare)),
          far + (g[1] * (kFar * kFarShare)),
          far - (g[1] * (kFar * kFarShare)),
          g[2]};
}

[[gnu::always_inline]] inline Line<4> to_output(const Line<6>& m) {
  const Floats near_even = m[1] + m[2];
  const Floats near_odd = (m[1] - m[2]) * kNear;
  const Floats far_even = m[3] + m[4];
  const Floats far_odd = (m[3] - m[4]) * kFar;
  return {m[0] + near_even + far_even, near_odd + far_odd, (near_even * kNear2) + (far_even * kFar2),
          m[5] + (near_odd * kNear2) + (far_odd * kFar2)};
}

/// This is the transpose of `to_output`.
[[gnu::always_inline]] inline Line<6> from_output(const Line<4>& y) {
  const Floats near_even = y[0] + (y[2] * kNear2);
  const Floats near_odd = y[1] + (y[3] * kNear2);
  const Floats far_even = y[0] + (y[2] * kFar2);
  const Floats far_odd = y[1] + (y[3] * kFar2);
  return {y[0],
          near_even + (near_odd * kNear),
          near_even - (near_odd * kNear),
          far_even + (far_odd * kFar),
          far_even - (far_odd * kFar),
          y[3]};
}

/// This is the transpose of `from_weight`.
[[gnu::always_inline]] inline Line<3> to_weight(const Line<6>& u) {
  const Floats near = (u[1] + u[2]) * kNearShare;
  const Floats far = (u[3] + u[4]) * kFarShare;
  return {u[0] + near + far, ((u[1] - u[2]) * (kNear * kNearShare)) + ((u[3] - u[4]) * (kFar * kFarShare)),
          u[5] + (near * kNear2) + (far * kFar2)};
}

/// Views vectors as a small square. Either step may be negative.
struct Grid {
  float* data;
  int64_t row_step;
  int64_t column_step;

  float* at(size_t row, size_t column) const {
    return data + (static_cast<int64_t>(row) * row_step) + (static_cast<int64_t>(column) * column_step);
  }
};

/// Applies one of the transforms to the source's columns, and then to the rows.
template <size_t From, size_t To, Line<To> (*Transform)(const Line<From>&)>
[[gnu::always_inline]] inline void transform(Grid source, Grid target) {
  std::array<Line<To>, From> columns;
#pragma GCC unroll 6
  for (size_t column = 0; column < From; ++column) {
    Line<From> line;
#pragma GCC unroll 6
    for (size_t row = 0; row < From; ++row) {
      line[row] = load(source.at(row, column));
    }
    columns[column] = Transform(line);
  }
#pragma GCC unroll 6
  for (size_t row = 0; row < To; ++row) {
    Line<From> line;
#pragma GCC unroll 6
    for (size_t column = 0; column < From; ++column) {
      line[column] = columns[column][row];
    }
    const Line<To> result = Transform(line);
#pragma GCC unroll 6
    for (size_t column = 0; column < To; ++column) {
      store(target.at(row, column), result[column]);
    }
  }
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET::winograd
