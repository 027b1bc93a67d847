#include "kernels/operation.h"

#include <algorithm>
#include <utility>

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include "torch_compat/dispatch_keys.h"

namespace stoker::fused {
namespace {

struct OperationRecord : torch::CustomClassHolder {
  std::shared_ptr<const KernelOperation> operation;
  std::vector<bool> is_defined;
};

/// Autograd is given only the inputs that are defined.
struct FusedOperation : torch::autograd::Function<FusedOperation> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, at::TensorList defined,
                            const c10::intrusive_ptr<OperationRecord>& record) {
    Tensors inputs;
    for (size_t next = 0; const bool is_defined : record->is_defined) {
      inputs.push_back(is_defined ? defined[next++] : at::Tensor());
    }
    Tensors saved = inputs;
    at::Tensor output = record->operation->forward(inputs, &saved);
    context->save_for_backward(std::move(saved));
    context->set_materialize_grads(false);
    context->saved_data["record"] = c10::IValue::make_capsule(record);
    return output;
  }

  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& gradients) {
    const auto record = c10::static_intrusive_pointer_cast<OperationRecord>(context->saved_data["record"].toCapsule());
    if (!gradients.front().defined()) {  // Zeros would let weight decay move a parameter that LibTorch leaves alone.
      return Tensors(std::ranges::count(record->is_defined, true) + 1);
    }
    std::vector<bool> wanted;
    for (size_t next = 0; const bool is_defined : record->is_defined) {
      wanted.push_back(is_defined && context->needs_input_grad(next++));
    }
    const Tensors saved = context->get_saved_variables();
    Tensors all = c10::GradMode::is_enabled() || !kernels_accept_gradient(gradients.front())
                      ? record->operation->differentiable_backward(saved, gradients.front(), wanted)
                      : record->operation->backward(saved, gradients.front(), wanted);
    Tensors found;
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (record->is_defined[i]) {
        found.push_back(wanted[i] ? std::move(all[i]) : at::Tensor());
      }
    }
    found.emplace_back();  // `record` gets no gradient.
    return found;
  }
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
    inputs.push_back(wanted[i] ? asked.emplace_back(saved[i].alias()) : saved[i]);
  }
  const Tensors found = torch::autograd::grad({plain_form(inputs)}, asked, {gradient}, keeps_graph, keeps_graph);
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

bool is_operation_node(const std::type_info& node) {
  return node == typeid(torch::autograd::CppNode<FusedOperation>);
}

at::Tensor run_operation(const std::shared_ptr<const KernelOperation>& operation, const Tensors& inputs) {
  if (!builds_graph(inputs)) {
    return operation->forward(inputs, nullptr);
  }
  const auto record = c10::make_intrusive<OperationRecord>();
  record->operation = operation;
  Tensors defined;
  for (const at::Tensor& input : inputs) {
    record->is_defined.push_back(input.defined());
    if (input.defined()) {
      defined.push_back(input);
    }
  }
  return FusedOperation::apply(at::TensorList(defined), record);
}

}  // namespace stoker::fused
