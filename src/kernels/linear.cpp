#include "kernels/linear.h"

#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/linear.h>

#include "kernels/activation.h"
#include "kernels/checks.h"
#include "kernels/mlp.h"
#include "kernels/operation.h"
#include "kernels/plain.h"

namespace stoker::fused {
namespace {

at::DimVector output_shape(const at::Tensor& input, const at::Tensor& weight) {
  at::DimVector shape(input.sizes());
  shape.back() = weight.size(0);
  return shape;
}

class LinearOperation final : public OperationWithPlainForm {
 public:
  /// With `keeps_slopes` it saves its inputs and the activation's derivative. Otherwise the activation is ReLU,
  /// tanh or none, and it saves only what LibTorch's operators would.
  LinearOperation(const LinearKernel& kernel, const Tensors& inputs, Activation activation, bool keeps_slopes)
      : kernel_(&kernel),
        input_shape_(inputs[0].sizes()),
        is_weight_transposed_(!inputs[1].is_contiguous() && inputs[1].stride(0) == 1),
        activation_(activation),
        keeps_slopes_(keeps_slopes) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    const auto [output, slopes] = kernel_->forward(inputs, activation_, saved != nullptr && keeps_slopes_);
    if (slopes.defined()) {
      saved->push_back(slopes);
    } else if (saved != nullptr) {  // Each operand is needed only for the other's gradient.
      *saved = {inputs[1].requires_grad() ? inputs[0] : at::Tensor(),
                inputs[0].requires_grad() ? inputs[1] : at::Tensor(), at::Tensor(),
                activation_ != Activation::None ? output : at::Tensor()};
    }
    return output;
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    return kernel_->backward({.input = saved[0],
                              .weight = saved[1],
                              .activated = saved[3],
                              .activation = activation_,
                              .has_slopes = keeps_slopes_,
                              .input_shape = input_shape_,
                              .is_weight_transposed = is_weight_transposed_},
                             given, wanted);
  }

  Tensors differentiable_backward(const Tensors& saved, const at::Tensor& given,
                                  const std::vector<bool>& wanted) const override {
    if (keeps_slopes_) {
      return OperationWithPlainForm::differentiable_backward(saved, given, wanted);
    }
    const at::Tensor gradient = plain::gradient_from_output(saved[3], given, activation_);
    const auto as_rows = [](const at::Tensor& tensor) { return tensor.reshape({-1, tensor.size(-1)}); };
    return {wanted[0] ? gradient.matmul(saved[1]) : at::Tensor(),
            wanted[1] ? as_rows(gradient).t().mm(as_rows(saved[0])) : at::Tensor(),
            wanted[2] ? as_rows(gradient).sum(0) : at::Tensor()};
  }

 private:
  at::Tensor plain_form(const Tensors& inputs) const override {
    return plain::activate(at::linear(inputs[0], inputs[1], inputs[2]), activation_);
  }

  const LinearKernel* kernel_;
  at::DimVector input_shape_;
  bool is_weight_transposed_;
  Activation activation_;
  bool keeps_slopes_;
};

}  // namespace

at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias, Activation activation) {
  require_linear("a linear layer", input, weight, bias);
  const Tensors inputs = {input, weight, bias};
  const LinearKernel* kernel = find_kernel(&DeviceKernels::linear, inputs);
  if (kernel == nullptr) {
    std::optional<at::Tensor> output = mlp_layer_on_kernels(input, {weight, bias, activation});
    return output ? *std::move(output) : linear_and_activate(input, weight, bias, activation);
  }
  const bool keeps_slopes = activation != Activation::None;
  return run_operation(std::make_shared<LinearOperation>(*kernel, inputs, activation, keeps_slopes), inputs);
}

bool suits_stock_linear(const at::Tensor& input, const at::Tensor& matrix, int64_t inputs_dim, const at::Tensor& bias) {
  const LinearKernel* kernel = find_kernel(&DeviceKernels::linear, {input, matrix, bias});
  if (kernel == nullptr || !matrix.defined() || input.dim() == 0 || matrix.dim() != 2) {
    return false;
  }
  const int64_t inputs = matrix.size(inputs_dim);
  const int64_t outputs = matrix.size(1 - inputs_dim);
  return input.size(-1) == inputs && (!bias.defined() || bias.sizes().equals({outputs})) &&
         kernel->outruns_libtorch(input.numel() / inputs, inputs, outputs);
}

at::Tensor stock_linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                        Activation activation) {
  if (input.dim() > 2 && !input.is_contiguous()) {
    // LibTorch saves these rows too. They are a view if possible, or else a copy that leaves the input free to change.
    const at::Tensor rows = input.reshape({-1, input.size(-1)});
    const at::Tensor output = at::_unsafe_view(stock_linear(rows, weight, bias), output_shape(input, weight));
    return plain::activate(output, activation);
  }
  const Tensors inputs = {input, weight, bias};
  const LinearKernel& kernel = kernels_of(input.device()).linear;
  return run_operation(std::make_shared<LinearOperation>(kernel, inputs, activation, /*keeps_slopes=*/false), inputs);
}

}  // namespace stoker::fused
