#include "kernels/gate.h"

#include <ATen/TensorOperators.h>

#include "kernels/checks.h"
#include "kernels/operation.h"
#include "kernels/plain.h"

namespace stoker::fused {
namespace {

/// The backward pass recomputes the activation, so that it is not saved.
class GateOperation final : public OperationWithPlainForm {
 public:
  GateOperation(const GateKernel& kernel, Activation activation) : kernel_(&kernel), activation_(activation) {}

  at::Tensor forward(const Tensors& inputs, Tensors* /*saved*/) const override {
    return kernel_->forward(inputs, activation_);
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& /*wanted*/) const override {
    return kernel_->backward(saved, given, activation_);
  }

 private:
  at::Tensor plain_form(const Tensors& inputs) const override {
    return plain::activate(inputs[0], activation_) * inputs[1];
  }

  const GateKernel* kernel_;
  Activation activation_;
};

}  // namespace

at::Tensor gated(const at::Tensor& gate, const at::Tensor& value, Activation activation) {
  require_shape("a gated layer", "value", value, gate.sizes());
  const GateKernel* kernel =
      activation != Activation::None ? find_kernel(&DeviceKernels::gate, {gate, value}) : nullptr;
  return kernel != nullptr ? run_operation(std::make_shared<GateOperation>(*kernel, activation), {gate, value})
                           : plain::activate(gate, activation) * value;
}

}  // namespace stoker::fused
