#pragma once

#include "support/testing.h"

namespace stoker::test {

using TensorList = std::vector<at::Tensor>;
using FusedFunction = std::function<at::Tensor(const TensorList&)>;

/// The result, its gradients along a fixed direction, and with `order` 2 the gradients of their squares.
inline TensorList value_and_gradients(const FusedFunction& function, const TensorList& given, at::ScalarType dtype,
                                      int order) {
  TensorList inputs;
  for (const at::Tensor& input : given) {
    inputs.push_back(input.to(dtype).detach().requires_grad_());
  }
  const at::Tensor output = function(inputs);
  const at::Tensor direction = torch::arange(output.numel(), at::kDouble).cos().reshape(output.sizes()).to(dtype);
  TensorList found = torch::autograd::grad({output}, inputs, {direction}, order > 1, order > 1);
  if (order > 1) {
    at::Tensor squares = output.sum();
    for (const at::Tensor& gradient : found) {
      squares = squares + gradient.square().sum();
    }
    found = torch::autograd::grad({squares}, inputs);
  }
  found.push_back(output);
  return found;
}

/// Compares `function` in float32, where it runs the kernels, with `reference` in float64, where nothing does.
inline ::testing::AssertionResult agrees_with(const FusedFunction& function, const FusedFunction& reference,
                                              const TensorList& inputs, int order = 1) {
  const TensorList actual = value_and_gradients(function, inputs, at::kFloat, order);
  const TensorList expected = value_and_gradients(reference, inputs, at::kDouble, order);
  for (size_t i = 0; i < actual.size(); ++i) {
    const double tolerance = 1e-5 * std::max(1.0, expected[i].abs().max().item<double>());
    if (auto result = are_close(actual[i].to(at::kDouble), expected[i], tolerance); !result) {
      return result << (i < inputs.size() ? " in the gradient of input " + std::to_string(i) : " in the result");
    }
  }
  return ::testing::AssertionSuccess();
}

inline ::testing::AssertionResult agrees_with_plain_form(const FusedFunction& function, const TensorList& inputs,
                                                         int order = 1) {
  return agrees_with(function, function, inputs, order);
}

}  // namespace stoker::test
