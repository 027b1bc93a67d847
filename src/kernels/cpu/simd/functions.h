#pragma once

#include <algorithm>
#include <initializer_list>
#include <numbers>

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/vectors.h"

namespace stoker::simd::STOKER_INSTRUCTION_SET {

/// Evaluates the polynomial whose coefficients are given from the highest power down.
inline Floats polynomial(Floats x, float highest, std::initializer_list<float> others) {
  Floats sum = splat(highest);
  for (const float coefficient : others) {
    sum = (sum * x) + coefficient;
  }
  return sum;
}

/// Returns e^x for x up to 88. Results below e^-60 become 0, which keeps slow denormals out of the GEMMs that follow.
inline Floats exponential(Floats x) {
  // Adding this leaves the nearest integer, as a biased exponent, in the low bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  constexpr float kLn2High = 0.693359375F;  // NOLINT(modernize-use-std-numbers): few bits, so products are exact.
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const Floats shifted = (x * std::numbers::log2e_v<float>)+kRounder;
  const Floats twos = shifted - kRounder;
  const Floats rest = (x - (twos * kLn2High)) - (twos * kLn2Low);
  const Floats series = polynomial(rest, 1.0F / 720, {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F});
  return x < -60.0F ? Floats{} : series * std::bit_cast<Floats>(std::bit_cast<Bits>(shifted) << 23U);
}

inline Floats logistic(Floats x) {
  return x < -60.0F ? Floats{} : 1.0F / (1.0F + exponential(-x));
}

/// The quotient is a minimax fit up to 9, beyond which tanh rounds to 1. Its relative error is below 4e-7.
inline Floats hyperbolic_tangent(Floats x) {
  const Floats square = x * x;
  const Floats above = polynomial(square, 1.34198925e-8F, {2.06613132e-5F, 0.00349899914F, 0.133839828F, 1.0F}) * x;
  const Floats below = polynomial(square, 7.80475816e-7F, {0.000329104339F, 0.025890218F, 0.467173043F, 1.0F});
  const Floats value = above / below;
  const Floats limit = x < 0.0F ? splat(-1) : splat(1);
  const Ints saturates = (square > 81.0F) | (value * value > 1.0F);
  return saturates ? limit : value;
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
  // NOLINTNEXTLINE(modernize-use-std-numbers): one is near the root of 2 by chance.
  const Floats series = polynomial(t, 1.061405429F, {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F});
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

/// `gradient_at` gets an element's offset. A few rows at a time are summed in a register.
template <class GradientAt>
void sum_rows(const ActivatedRows& rows, const GradientAt& gradient_at) {
  constexpr int64_t kRowsInRegister = 8;
  for (int64_t first = 0; first < rows.rows; first += kRowsInRegister) {
    const int64_t end = std::min(first + kRowsInRegister, rows.rows);
    for_each_vector(rows.columns, [&, columns = rows.columns](int64_t column, auto part) {
      Floats sum{};
      for (int64_t row = first; row < end; ++row) {
        sum += gradient_at((row * columns) + column, part);
      }
      if (rows.sums != nullptr) {
        store(rows.sums + column, load(rows.sums + column, part) + sum, part);
      }
    });
  }
}

inline void through_activation(const ActivatedRows& rows) {
  const auto apply = [&](auto chain) {
    sum_rows(rows, [=, given = rows.given, kept = rows.kept, result = rows.result](int64_t i, auto part) {
      const Floats gradient = chain(load(given + i, part), load(kept + i, part));
      store(result + i, gradient, part);
      return gradient;
    });
  };
  if (rows.kept == nullptr) {
    sum_rows(rows, [given = rows.given](int64_t i, auto part) { return load(given + i, part); });
  } else if (rows.activation == Activation::Tanh) {
    apply([](Floats given, Floats output) { return given * (1.0F - (output * output)); });
  } else if (rows.activation == Activation::Relu) {
    apply([](Floats given, Floats output) { return through(given, relu(output).slope); });
  } else {
    apply([](Floats given, Floats slope) { return through(given, slope); });
  }
}

inline void add(const float* values, int64_t count, float* sums) {
  for_each_vector(count,
                  [=](int64_t i, auto part) { store(sums + i, load(sums + i, part) + load(values + i, part), part); });
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
