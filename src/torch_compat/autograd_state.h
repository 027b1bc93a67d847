#pragma once

#include <ATen/core/Tensor.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/csrc/autograd/variable.h>

#include "torch_compat/inline_backward.h"

namespace stoker {

/// Also returns true in a forward pass that gradient checkpointing runs for the second time.
inline bool in_backward_pass() {
  return torch::autograd::get_current_graph_task_id() != -1 || in_inline_backward();
}

/// Returns whether the running backward pass was started with `retain_graph`.
inline bool backward_retains_graph() {
  return !in_inline_backward() && torch::autograd::get_current_graph_task_keep_graph();
}

/// Returns the node that adds to a leaf's gradient, or null where it needs none. The leaf holds that node only weakly.
inline auto grad_accumulator_of(const at::Tensor& leaf) {
  return torch::autograd::impl::grad_accumulator(leaf);
}

/// Returns whether `register_hook` was called on this leaf.
inline bool has_gradient_hooks(const at::Tensor& leaf) {
  return leaf.requires_grad() && !torch::autograd::impl::hooks(leaf).empty();
}

/// Returns whether `view` is `leaf.t()`, with no hook or other node on the gradient's way between them.
inline bool only_transposes_gradient(const at::Tensor& view, const at::Tensor& leaf) {
  const auto& node = view.grad_fn();
  return node && node->name() == "TBackward0" && node->tensor_pre_hooks().empty() && !view.retains_grad() &&
         leaf.requires_grad() && node->next_edge(0).function == grad_accumulator_of(leaf);
}

/// Tells autograd that the tensor was changed in place by a kernel that does not say so itself.
inline void bump_version(const at::Tensor& tensor) {
  tensor.unsafeGetTensorImpl()->bump_version();
}

}  // namespace stoker
