#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include <immintrin.h>

#include "kernels/cpu/simd/values.h"

// This file has everything that differs between instruction sets. Each set has its own namespace, so that the linker
// never substitutes one set's inline function for the other's.
#ifdef __AVX512F__
#define STOKER_INSTRUCTION_SET avx512
#else
#define STOKER_INSTRUCTION_SET avx2
#endif

namespace stoker::simd::STOKER_INSTRUCTION_SET {

/// These tags say how much of a vector a loop iteration covers: all of it, or the first `count` lanes.
struct Whole {};
struct Part {
  int64_t count;
};

#ifdef __AVX512F__
inline constexpr int64_t kLanes = 16;
#else
inline constexpr int64_t kLanes = 8;
#endif

using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Doubles = double __attribute__((vector_size(kLanes * sizeof(float))));
using Ints = int32_t __attribute__((vector_size(kLanes * sizeof(float))));
using Bits = uint32_t __attribute__((vector_size(kLanes * sizeof(float))));
using HalfBits = uint16_t __attribute__((vector_size(kLanes * sizeof(Bfloat16))));

#ifdef __AVX512F__
inline Ints lane_numbers() {
  return Ints{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
}
inline __mmask16 mask_of(Part part) {
  return static_cast<__mmask16>((1U << part.count) - 1);
}
inline Floats load(const float* source, Part part) {
  return _mm512_maskz_loadu_ps(mask_of(part), source);
}
inline void store(float* target, Floats values, Part part) {
  _mm512_mask_storeu_ps(target, mask_of(part), values);
}
inline HalfBits load_bits(const Bfloat16* source, Part part) {
  return std::bit_cast<HalfBits>(_mm256_maskz_loadu_epi16(mask_of(part), source));
}
inline void store_bits(Bfloat16* target, HalfBits bits, Part part) {
  _mm256_mask_storeu_epi16(target, mask_of(part), std::bit_cast<__m256i>(bits));
}
inline Floats square_root(Floats values) {
  return _mm512_maskz_sqrt_ps(mask_of({kLanes}), values);
}
inline bool any(Ints lanes) {
  return _mm512_test_epi32_mask(std::bit_cast<__m512i>(lanes), std::bit_cast<__m512i>(lanes)) != 0;
}
inline Doubles lower_half(Floats values) {
  return _mm512_maskz_cvtps_pd(0xFF, __builtin_shufflevector(values, values, 0, 1, 2, 3, 4, 5, 6, 7));
}
inline Doubles upper_half(Floats values) {
  return _mm512_maskz_cvtps_pd(0xFF, __builtin_shufflevector(values, values, 8, 9, 10, 11, 12, 13, 14, 15));
}
template <class Combine>
float fold(Floats values, const Combine& combine) {
  const auto eight = combine(__builtin_shufflevector(values, values, 0, 1, 2, 3, 4, 5, 6, 7),
                             __builtin_shufflevector(values, values, 8, 9, 10, 11, 12, 13, 14, 15));
  const auto four =
      combine(__builtin_shufflevector(eight, eight, 0, 1, 2, 3), __builtin_shufflevector(eight, eight, 4, 5, 6, 7));
  return combine(combine(four[0], four[2]), combine(four[1], four[3]));
}
#else
inline Ints lane_numbers() {
  return Ints{0, 1, 2, 3, 4, 5, 6, 7};
}
inline __m256i mask_of(Part part) {
  return std::bit_cast<__m256i>(lane_numbers() < static_cast<int32_t>(part.count));
}
inline Floats load(const float* source, Part part) {
  return _mm256_maskload_ps(source, mask_of(part));
}
inline void store(float* target, Floats values, Part part) {
  _mm256_maskstore_ps(target, mask_of(part), values);
}
inline HalfBits load_bits(const Bfloat16* source, Part part) {
  HalfBits bits{};
  std::memcpy(&bits, source, static_cast<size_t>(part.count) * sizeof(Bfloat16));
  return bits;
}
inline void store_bits(Bfloat16* target, HalfBits bits, Part part) {
  std::memcpy(target, &bits, static_cast<size_t>(part.count) * sizeof(Bfloat16));
}
inline Floats square_root(Floats values) {
  return _mm256_sqrt_ps(values);
}
inline bool any(Ints lanes) {
  return _mm256_movemask_ps(std::bit_cast<__m256>(lanes)) != 0;
}
inline Doubles lower_half(Floats values) {
  return _mm256_cvtps_pd(__builtin_shufflevector(values, values, 0, 1, 2, 3));
}
inline Doubles upper_half(Floats values) {
  return _mm256_cvtps_pd(__builtin_shufflevector(values, values, 4, 5, 6, 7));
}
template <class Combine>
float fold(Floats values, const Combine& combine) {
  const auto four =
      combine(__builtin_shufflevector(values, values, 0, 1, 2, 3), __builtin_shufflevector(values, values, 4, 5, 6, 7));
  return combine(combine(four[0], four[2]), combine(four[1], four[3]));
}
#endif

inline Floats splat(float value) {
  return value - Floats{};
}

inline Floats load(const float* source, Whole /*all*/ = {}) {
  Floats values;
  std::memcpy(&values, source, sizeof values);
  return values;
}

inline void store(float* target, Floats values, Whole /*all*/ = {}) {
  std::memcpy(target, &values, sizeof values);
}

constexpr int64_t count_of(Whole /*all*/) {
  return kLanes;
}
constexpr int64_t count_of(Part part) {
  return part.count;
}

template <class Lanes>
Floats load(const Bfloat16* source, Lanes lanes) {
  return std::bit_cast<Floats>(__builtin_convertvector(load_bits(source, {count_of(lanes)}), Bits) << 16U);
}

/// Rounds to the nearest, and ties to even.
template <class Lanes>
void store(Bfloat16* target, Floats values, Lanes lanes) {
  const auto bits = std::bit_cast<Bits>(values);
  const Bits rounded = (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
  const Bits kept = (bits & 0x7FFFFFFFU) > 0x7F800000U ? Bits{} + 0x7FC0U : rounded;  // A NaN must not carry.
  store_bits(target, __builtin_convertvector(kept, HalfBits), {count_of(lanes)});
}

/// Calls `visit` with a pointer of the values' own type.
template <class Memory, class Visit>
[[gnu::always_inline]] inline auto with_pointer(ValuesIn<Memory> values, const Visit& visit) {
  return values.is_bfloat16 ? visit(values.template as<Bfloat16>()) : visit(values.template as<float>());
}

/// Returns `values`, with `other` in the lanes beyond the part.
inline Floats padded(Floats values, float other, Part part) {
  return lane_numbers() < static_cast<int32_t>(part.count) ? values : splat(other);
}
inline Floats padded(Floats values, float /*other*/, Whole /*all*/) {
  return values;
}

/// Ignores a NaN in `candidate`.
template <class Values>
Values greater_of(Values best, Values candidate) {
  return candidate > best ? candidate : best;
}

inline float sum_of(Floats values) {
  return fold(values, [](auto a, auto b) { return a + b; });
}

inline double sum_of(Doubles values) {
  double sum = 0;
  for (int64_t lane = 0; lane < kLanes / 2; lane += 2) {
    sum += values[lane] + values[lane + 1];
  }
  return sum;
}

inline float greatest_of(Floats values) {
  return fold(values, [](auto a, auto b) { return greater_of(a, b); });
}

constexpr int64_t round_up(int64_t count, int64_t unit) {
  return (count + unit - 1) / unit * unit;
}

/// Calls `visit(start, Whole)` for each full vector, and `visit(start, Part)` for the rest.
template <class Visit>
[[gnu::always_inline]] inline void for_each_vector(int64_t count, const Visit& visit) {
  int64_t start = 0;
  for (; start + kLanes <= count; start += kLanes) {
    visit(start, Whole{});
  }
  if (start < count) {
    visit(start, Part{count - start});
  }
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
