#include "torch_compat/kernel_node.h"

#include <algorithm>
#include <mutex>

#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/variable.h>

namespace stoker {

void KernelNode::connect(at::ArrayRef<at::Tensor> inputs, at::ArrayRef<at::Tensor> outputs,
                         at::ArrayRef<at::Tensor> saved) {
  torch::autograd::edge_list edges;
  edges.reserve(inputs.size());
  for (const at::Tensor& input : inputs) {
    edges.push_back(input.defined() ? torch::autograd::impl::gradient_edge(input) : torch::autograd::Edge());
  }
  set_next_edges(std::move(edges));
  for (const at::Tensor& output : outputs) {
    torch::autograd::set_history(output, getptr());
  }
  saved_.reserve(saved.size());
  for (const at::Tensor& tensor : saved) {
    saved_.emplace_back(tensor,
                        std::ranges::any_of(outputs, [&](const at::Tensor& own) { return own.is_same(tensor); }));
  }
}

void KernelNode::release_variables() {
  const std::scoped_lock lock(mutex_);
  std::ranges::for_each(saved_, &torch::autograd::SavedVariable::reset_data);
}

at::Tensor KernelNode::saved(size_t position) {
  const std::scoped_lock lock(mutex_);
  return saved_[position].unpack(getptr());
}

}  // namespace stoker
