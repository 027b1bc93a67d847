#pragma once

#include <optional>
#include <tuple>

#include <ATen/core/Tensor.h>

namespace stoker::fused {

/// Holds the arguments of `at::lstm`.
struct LstmCall {
  at::Tensor input;
  at::TensorList states;
  at::TensorList weights;
  bool has_biases;
  int64_t layers;
  double dropout;
  bool is_training;
  bool is_bidirectional;
  bool is_batch_first;
};

/// Returns the outputs, and each layer's last hidden and cell states. Returns nothing unless the call is valid, has no
/// projections, and a kernel is faster than LibTorch on it.
std::optional<std::tuple<at::Tensor, at::Tensor, at::Tensor>> lstm_on_kernels(const LstmCall& call);

}  // namespace stoker::fused
