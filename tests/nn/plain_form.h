#pragma once

#include <set>

#include "kernels/cpu/dispatch.h"
#include "support/testing.h"

namespace stoker::test {

using TensorList = std::vector<at::Tensor>;
using FusedFunction = std::function<at::Tensor(const TensorList&)>;

/// Returns the name of each autograd node in the graph that made `result`.
inline std::multiset<std::string> node_names(const at::Tensor& result) {
  std::multiset<std::string> names;
  std::set<const torch::autograd::Node*> seen;
  for (std::vector<const torch::autograd::Node*> waiting = {result.grad_fn().get()}; !waiting.empty();) {
    const torch::autograd::Node* node = waiting.back();
    waiting.pop_back();
    if (node == nullptr || !seen.insert(node).second) {
      continue;
    }
    names.insert(node->name());
    for (const torch::autograd::Edge& edge : node->next_edges()) {
      waiting.push_back(edge.function.get());
    }
  }
  return names;
}

inline bool reached_kernels(const at::Tensor& result) {
  return std::ranges::any_of(node_names(result),
                             [](const std::string& name) { return name.find("::Fused") != std::string::npos; });
}

/// Returns the result, its gradients along a fixed direction, and for `order` 2 the gradients of their squares.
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

/// Compares `function` in float32 with `reference` in float64, where no kernel runs. Where this processor has kernels,
/// `function` must reach them, unless they are known not to take the case.
inline ::testing::AssertionResult agrees_with(const FusedFunction& function, const FusedFunction& reference,
                                              const TensorList& inputs, int order = 1, bool needs_kernels = true) {
  const TensorList actual = value_and_gradients(function, inputs, at::kFloat, order);
  if (needs_kernels && has_cpu_kernels() && !reached_kernels(actual.back())) {
    return ::testing::AssertionFailure() << "no kernel ran";
  }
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
                                                         int order = 1, bool needs_kernels = true) {
  return agrees_with(function, function, inputs, order, needs_kernels);
}

}  // namespace stoker::test
