#pragma once

#include <cstdint>

// Adam's moments in 8 bits. Each block of elements has two float32 scales: its largest |exp_avg|, and its largest
// exp_avg_sq. The code c of exp_avg is an int8 that stands for scale * sign(c) * (c / 127)^2. That of exp_avg_sq is a
// uint8 that stands for scale * (c / 255)^4, and is at least 1, so that no update is divided by nothing.
//
// A step changes exp_avg_sq by far less than the gap between two codes, so rounding to the nearest would freeze it.
// Codes are instead rounded down after a dither in [0, 1) is added, which follows from the step and the position. For
// exp_avg it is added to the value's share of the gap, since the small codes lie so unevenly that adding it to the code
// would inflate small moments.
namespace stoker {

inline constexpr int64_t kMomentBlock = 256;
inline constexpr float kLargestMeanCode = 127;
inline constexpr float kLargestSquareCode = 255;
/// A block's scales are at least this, so that one can divide by them.
inline constexpr float kLeastMomentScale = 1e-24F;

/// The dither is the fraction of `(step % kDitherPeriod) * kDitherOfStep + position * kDitherOfPosition`. Both factors
/// are near to irrational numbers that spread their multiples evenly, and have so few bits that the sum is exact.
inline constexpr int64_t kDitherPeriod = 2048;
inline constexpr float kDitherOfStep = 1265.0F / 2048;
inline constexpr float kDitherOfPosition = 849.0F / 2048;

}  // namespace stoker
