#pragma once

#include <stoker/core/activation.h>

#include "kernels/cuda/rows/row.h"

namespace stoker::fused::cuda {

// NOLINTBEGIN(modernize-use-std-numbers): these belong together, and only some have a standard name.
inline constexpr float kRootOfHalf = 0.70710678F;
inline constexpr float kNormalDensityAtZero = 0.39894228F;
/// GELU's tanh form equals `x * sigmoid(kGeluLinear * x + kGeluCubic * x^3)`.
inline constexpr float kGeluLinear = 1.59576912F;
inline constexpr float kGeluCubic = 0.044715F * kGeluLinear;
// NOLINTEND(modernize-use-std-numbers)

STOKER_DEVICE float sigmoid(float x) {
  return 1 / (1 + fast_exp(-x));
}

STOKER_DEVICE float normal_cdf(float x) {
  return 0.5F * (1 + erff(x * kRootOfHalf));
}

STOKER_DEVICE float gelu_tanh_gate(float x) {
  return sigmoid(x * (kGeluLinear + (kGeluCubic * x * x)));
}

STOKER_DEVICE Floats activated(Activation activation, const Floats& x) {
  switch (activation) {
    case Activation::Relu:
      return pack_of([&](int i) { return x[i] < 0 ? 0 : x[i]; });
    case Activation::Gelu:
      return pack_of([&](int i) { return x[i] * normal_cdf(x[i]); });
    case Activation::GeluTanh:
      return pack_of([&](int i) { return x[i] * gelu_tanh_gate(x[i]); });
    case Activation::Silu:
      return pack_of([&](int i) { return x[i] * sigmoid(x[i]); });
    case Activation::Tanh:
      return pack_of([&](int i) { return tanhf(x[i]); });
    case Activation::None:
      break;
  }
  return x;
}

STOKER_DEVICE Floats gradient_through(Activation activation, const Floats& x, const Floats& given) {
  switch (activation) {
    case Activation::Relu:
      return pack_of([&](int i) { return x[i] <= 0 ? 0 : given[i]; });
    case Activation::Gelu:
      return pack_of([&](int i) {
        return given[i] * (normal_cdf(x[i]) + (x[i] * kNormalDensityAtZero * fast_exp(-0.5F * x[i] * x[i])));
      });
    case Activation::GeluTanh:
      return pack_of([&](int i) {
        const float gate = gelu_tanh_gate(x[i]);
        return given[i] * gate * (1 + (x[i] * (1 - gate) * (kGeluLinear + (3 * kGeluCubic * x[i] * x[i]))));
      });
    case Activation::Silu:
      return pack_of([&](int i) {
        const float gate = sigmoid(x[i]);
        return given[i] * gate * (1 + (x[i] * (1 - gate)));
      });
    case Activation::Tanh:
      return pack_of([&](int i) { return given[i] * (1 - (tanhf(x[i]) * tanhf(x[i]))); });
    case Activation::None:
      break;
  }
  return given;
}

/// Computes `activation(input + bias)`, or, if `IsBackward`, its gradient. A thread keeps to one pack of columns, so
/// that it can sum the bias's gradient in its registers. The blocks that span a row form a part, and the parts take the
/// rows in turn.
template <bool IsBackward>
struct BiasActivation {
  template <class Block>
  STOKER_DEVICE void operator()(const Block& block) const {
    const int64_t part = block.index % parts;
    const int column = ((static_cast<int>(block.index / parts) * block.threads) + block.thread) * kPackSize;
    if (column >= width) {
      return;
    }
    const Floats biases = Row(bias, 0, width).load(column);
    Floats of_bias{};  // NOLINT(misc-const-correctness): the backward pass changes it.
    for (int64_t row = part; row < rows; row += parts) {
      const Floats values = Row(input, row * width, width).load(column);
      const Floats x = pack_of([&](int i) { return values[i] + biases[i]; });
      if constexpr (IsBackward) {
        const Floats of_input = gradient_through(activation, x, Row(gradient, row * width, width).load(column));
        for_each_element([&](int i) { of_bias[i] += of_input[i]; });
        Row(output, row * width, width).store(column, of_input);
      } else {
        Row(output, row * width, width).store(column, activated(activation, x));
      }
    }
    if constexpr (IsBackward) {
      Row(partial_sums, part * width, width).store(column, of_bias);
    }
  }

  Array input;
  Array bias;
  Array output;
  int64_t rows;
  int width;
  int64_t parts;
  Activation activation;
  Array gradient{};
  /// This is [parts, width].
  Array partial_sums{};
};

}  // namespace stoker::fused::cuda
