#include "kernels/operation.h"

#include <algorithm>
#include <utility>

#include <torch/csrc/autograd/autograd.h>

#include "runtime/device/widened.h"
#include "torch_compat/dispatch_keys.h"
#include "torch_compat/kernel_node.h"

namespace stoker::fused {
namespace {

class OperationNode final : public KernelNode {
 public:
  explicit OperationNode(std::shared_ptr<const KernelOperation> operation) : operation_(std::move(operation)) {}

  std::string name() const override { return "stoker::FusedOperationBackward"; }

 private:
  Tensors apply(Tensors&& gradients) override {
    const at::Tensor given = std::move(std::move(gradients).front());
    if (!given.defined()) {  // Zeros would let weight decay move a parameter that LibTorch leaves alone.
      return Tensors(num_outputs());
    }
    const bool needs_aten = c10::GradMode::is_enabled() || !kernels_accept_gradient(given);
    Tensors kept(num_saved());
    for (size_t i = 0; i < kept.size(); ++i) {
      kept[i] = needs_aten || operation_->backward_reads(i) ? saved(i) : at::Tensor();
    }
    std::vector<bool> wanted(num_outputs());
    for (size_t i = 0; i < wanted.size(); ++i) {
      wanted[i] = task_should_compute_output(i);
    }
    Tensors found = needs_aten ? operation_->differentiable_backward(kept, given, wanted)
                               : operation_->backward(kept, given, wanted);
    found.resize(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i]) {
        found[i].reset();
      }
    }
    return found;
  }

  std::shared_ptr<const KernelOperation> operation_;
};

}  // namespace

Tensors OperationWithPlainForm::differentiable_backward(const Tensors& saved, const at::Tensor& gradient,
                                                        const std::vector<bool>& wanted) const {
  const StockOperatorsScope stock;
  const bool keeps_graph = c10::GradMode::is_enabled();
  const c10::AutoGradMode with_gradients(true);
  Tensors inputs;
  Tensors asked;
  for (size_t i = 0; i < wanted.size(); ++i) {
    // The alias matters if one input was computed from another, since that path is not part of this operation.
    inputs.push_back(widened(wanted[i] ? asked.emplace_back(saved[i].alias()) : saved[i]));
  }
  const at::Tensor output = plain_form(inputs);
  const Tensors found = torch::autograd::grad({output}, asked, {gradient.to(output.dtype())}, keeps_graph, keeps_graph);
  Tensors all;
  for (size_t next = 0; const bool is_wanted : wanted) {
    all.push_back(is_wanted ? found[next++] : at::Tensor());
  }
  return all;
}

bool builds_graph(at::ArrayRef<at::Tensor> inputs) {
  return c10::GradMode::is_enabled() &&
         std::ranges::any_of(inputs, [](const at::Tensor& input) { return input.defined() && input.requires_grad(); });
}

at::Tensor run_operation(std::shared_ptr<const KernelOperation> operation, const Tensors& inputs) {
  if (!builds_graph(inputs)) {
    return operation->forward(inputs, nullptr);
  }
  Tensors saved;
  saved.reserve(inputs.size() + 2);  // Most operations add one or two.
  saved = inputs;
  at::Tensor output = [&] {
    const c10::NoGradGuard no_grad;
    const at::Tensor result = operation->forward(inputs, &saved);
    return result.is_view() ? result.detach() : result;
  }();
  make_node<OperationNode>(std::move(operation))->connect(inputs, output, saved);
  return output;
}

}  // namespace stoker::fused
