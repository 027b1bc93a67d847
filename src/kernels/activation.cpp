#include "kernels/activation.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/linear.h>

#include "kernels/operation.h"
#include "kernels/plain.h"

namespace stoker::fused {
namespace {

/// The backward pass recomputes the derivative from the input, so that it saves no more than LibTorch does.
class ActivationOperation final : public OperationWithPlainForm {
 public:
  ActivationOperation(const ActivationKernel& kernel, Activation activation)
      : kernel_(&kernel), activation_(activation) {}

  at::Tensor forward(const Tensors& inputs, Tensors* /*saved*/) const override {
    return kernel_->forward(inputs[0], activation_);
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& /*wanted*/) const override {
    return {kernel_->backward(saved[0], given, activation_)};
  }

 private:
  at::Tensor plain_form(const Tensors& inputs) const override { return plain::activate(inputs[0], activation_); }

  const ActivationKernel* kernel_;
  Activation activation_;
};

/// It saves its output, as LibTorch's tanh does.
class TanhOperation final : public KernelOperation {
 public:
  explicit TanhOperation(const ActivationKernel& kernel) : kernel_(&kernel) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    at::Tensor output = kernel_->forward(inputs[0], Activation::Tanh);
    if (saved != nullptr) {
      *saved = {output};
    }
    return output;
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& /*wanted*/) const override {
    return {kernel_->backward_from_output(saved[0], given, Activation::Tanh)};
  }

  Tensors differentiable_backward(const Tensors& saved, const at::Tensor& given,
                                  const std::vector<bool>& /*wanted*/) const override {
    return {plain::gradient_from_output(saved[0], given, Activation::Tanh)};
  }

 private:
  const ActivationKernel* kernel_;
};

/// Its inputs are a GEMM's result and the bias.
class BiasActivationOperation final : public OperationWithPlainForm {
 public:
  BiasActivationOperation(const BiasActivationKernel& kernel, Activation activation)
      : kernel_(&kernel), activation_(activation) {}

  at::Tensor forward(const Tensors& inputs, Tensors* /*saved*/) const override {
    return kernel_->forward(inputs, activation_);
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    return kernel_->backward(saved, given, activation_, wanted);
  }

 private:
  at::Tensor plain_form(const Tensors& inputs) const override {
    return plain::activate(inputs[0] + inputs[1], activation_);
  }

  const BiasActivationKernel* kernel_;
  Activation activation_;
};

/// In a narrower layer, most of the kernel's threads would have no columns.
constexpr int64_t kNarrowestBias = 128;

}  // namespace

at::Tensor activate(const at::Tensor& input, Activation activation) {
  const ActivationKernel* kernel =
      activation != Activation::None ? find_kernel(&DeviceKernels::activation, input) : nullptr;
  if (kernel != nullptr && activation == Activation::Tanh) {
    return run_operation(std::make_shared<TanhOperation>(*kernel), {input});
  }
  return kernel != nullptr ? run_operation(std::make_shared<ActivationOperation>(*kernel, activation), {input})
                           : plain::activate(input, activation);
}

at::Tensor linear_and_activate(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                               Activation activation) {
  const bool is_worth_fusing = activation != Activation::None && bias.defined() && bias.numel() >= kNarrowestBias;
  const BiasActivationKernel* kernel =
      is_worth_fusing ? find_kernel(&DeviceKernels::bias_activation, {input, weight, bias}) : nullptr;
  return kernel != nullptr ? run_operation(std::make_shared<BiasActivationOperation>(*kernel, activation),
                                           {at::linear(input, weight), bias})
                           : activate(at::linear(input, weight, bias), activation);
}

}  // namespace stoker::fused
