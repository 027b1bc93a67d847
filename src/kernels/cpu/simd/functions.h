#pragma once

#include <initializer_list>
#include <numbers>

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/vectors.h"

namespace stoker::simd::STOKER_INSTRUCTION_SET {

/// Returns e^x for x up to 88. Results below e^-60 become 0, which keeps slow denormals out of the GEMMs that follow.
inline Floats exponential(Floats x) {
  // Adding this leaves the nearest integer, as a biased exponent, in the low bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  constexpr float kLn2High = 0.693359375F;  // NOLINT(modernize-use-std-numbers): few bits, so products are exact.
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const Floats shifted = (x * std::numbers::log2e_v<float>)+kRounder;
  const Floats twos = shifted - kRounder;
  const Floats rest = (x - (twos * kLn2High)) - (twos * kLn2Low);
  Floats series = splat(1.0F / 720);
  for (const float coefficient : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = (series * rest) + coefficient;
  }
  return x < -60.0F ? Floats{} : series * std::bit_cast<Floats>(std::bit_cast<Bits>(shifted) << 23U);
}

inline Floats logistic(Floats x) {
  return x < -60.0F ? Floats{} : 1.0F / (1.0F + exponential(-x));
}

/// Near 0 the quotient would cancel, so the Taylor series serves there.
inline Floats hyperbolic_tangent(Floats x) {
  const Floats size = x < 0.0F ? -x : x;
  const Floats far = 1.0F - (2.0F / (exponential(size > 20.0F ? splat(40) : size + size) + 1.0F));
  const Floats square = x * x;
  Floats series = splat(62.0F / 2835);
  for (const float coefficient : {-17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F}) {
    series = (series * square) + coefficient;
  }
  const Floats signed_far = x < 0.0F ? -far : far;
  return size < 0.3F ? series * x : signed_far;
}

struct Activated {
  Floats value;
  Floats slope;
};

inline Activated relu(Floats x) {
  return {x < 0.0F ? Floats{} : x, x <= 0.0F ? Floats{} : splat(1)};
}

/// The normal distribution's tail is formula 7.1.26 of Abramowitz and Stegun, which is within 1e-7.
inline Activated gelu(Floats x) {
  constexpr float kRootHalf = std::numbers::sqrt2_v<float> / 2;
  const Floats bell = exponential(x * x * -0.5F);
  const Floats t = 1.0F / (1.0F + ((x < 0.0F ? -x : x) * (0.3275911F * kRootHalf)));
  Floats series = splat(1.061405429F);
  // NOLINTNEXTLINE(modernize-use-std-numbers): one is near the root of 2 by chance.
  for (const float coefficient : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F}) {
    series = (series * t) + coefficient;
  }
  const Floats tail = series * t * bell * 0.5F;
  const Floats below = x < 0.0F ? tail : 1.0F - tail;
  return {x * below, below + (x * bell * (std::numbers::inv_sqrtpi_v<float> * kRootHalf))};
}

inline Activated gelu_tanh(Floats x) {
  constexpr float kLinear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  constexpr float kCubic = 0.044715F * kLinear;
  const Floats square = x * x;
  const Floats gate = logistic(x * ((square * kCubic) + kLinear));
  const Floats value = x * gate;
  return {value, gate + (value * (1.0F - gate) * ((square * (3 * kCubic)) + kLinear))};
}

inline Activated silu(Floats x) {
  const Floats gate = logistic(x);
  const Floats value = x * gate;
  return {value, gate + (value * (1.0F - gate))};
}

inline Activated tanh(Floats x) {
  const Floats value = hyperbolic_tangent(x);
  return {value, 1.0F - (value * value)};
}

/// Calls `visit` with the activation function. Each function has its own type, so that it is inlined.
template <class Visit>
void with_function(Activation activation, const Visit& visit) {
  switch (activation) {
    case Activation::Relu:
      return visit([](Floats x) { return relu(x); });
    case Activation::Gelu:
      return visit([](Floats x) { return gelu(x); });
    case Activation::GeluTanh:
      return visit([](Floats x) { return gelu_tanh(x); });
    case Activation::Silu:
      return visit([](Floats x) { return silu(x); });
    case Activation::Tanh:
      return visit([](Floats x) { return tanh(x); });
    case Activation::None:
      break;
  }
}

/// A derivative of 0 also stops an infinite gradient, as in LibTorch's ReLU. `relu(x).sqrt()` relies on that.
inline Floats through(Floats gradient, Floats slope) {
  return slope == 0.0F ? Floats{} : gradient * slope;
}

inline void activate(Activation activation, const float* input, int64_t count, float* output, float* slopes) {
  with_function(activation, [=](auto function) {
    for_each_vector(count, [=](int64_t i, auto part) {
      const Activated result = function(load(input + i, part));
      store(output + i, result.value, part);
      if (slopes != nullptr) {
        store(slopes + i, result.slope, part);
      }
    });
  });
}

inline void activate_backward(Activation activation, const float* input, const float* gradient, int64_t count,
                              float* output) {
  with_function(activation, [=](auto function) {
    for_each_vector(count, [=](int64_t i, auto part) {
      store(output + i, through(load(gradient + i, part), function(load(input + i, part)).slope), part);
    });
  });
}

inline void activate_backward_from_output(Activation activation, const float* output, const float* gradient,
                                          int64_t count, float* result) {
  for_each_vector(count, [=](int64_t i, auto part) {
    const Floats value = load(output + i, part);
    const Floats given = load(gradient + i, part);
    store(result + i,
          activation == Activation::Tanh ? given * (1.0F - (value * value)) : through(given, relu(value).slope), part);
  });
}

inline void gate(const GatedSpan& span, float* output) {
  with_function(span.activation, [=](auto function) {
    for_each_vector(span.count, [=](int64_t i, auto part) {
      store(output + i, function(load(span.gate + i, part)).value * load(span.value + i, part), part);
    });
  });
}

inline void gate_backward(const GatedSpan& span, const float* gradient, float* of_gate, float* of_value) {
  with_function(span.activation, [=](auto function) {
    for_each_vector(span.count, [=](int64_t i, auto part) {
      const Activated opened = function(load(span.gate + i, part));
      const Floats given = load(gradient + i, part);
      store(of_gate + i, through(given * load(span.value + i, part), opened.slope), part);
      store(of_value + i, given * opened.value, part);
    });
  });
}

inline void chain(const float* gradient, const float* slopes, int64_t count, float* output, float* sums) {
  for_each_vector(count, [=](int64_t i, auto part) {
    Floats values = load(gradient + i, part);
    if (slopes != nullptr) {
      values = through(values, load(slopes + i, part));
      store(output + i, values, part);
    }
    if (sums != nullptr) {
      store(sums + i, load(sums + i, part) + values, part);
    }
  });
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
