#pragma once

#include <ATen/core/Tensor.h>

namespace stoker {

/// Does `loss.backward(gradient)` for a small graph on the CPU, without LibTorch's engine. The engine saves and
/// restores all of the thread's settings around each node, which costs a small network more than its arithmetic.
///
/// Returns false, and does nothing, if the graph is large, has hooks, or has a `torch::autograd::Function`.
bool backward_inline(const at::Tensor& loss, const at::Tensor& gradient);

/// Returns whether this thread is inside `backward_inline`.
bool in_inline_backward();

}  // namespace stoker
