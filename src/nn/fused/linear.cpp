#include <ATen/ops/linear.h>

#include "nn/fused/checks.h"
#include "nn/fused/plain.h"
#include "nn/fused/product.h"
#include "runtime/kernel_operation.h"

namespace stoker::fused {
namespace {

/// Laid out as `weight` is, so that autograd need not copy it.
at::Tensor weight_gradient(const at::Tensor& weight, const Operand& input, const Operand& gradient) {
  const bool is_transposed = !weight.is_contiguous() && weight.stride(0) == 1;
  const Operand& left = is_transposed ? input : gradient;
  const Operand& right = is_transposed ? gradient : input;
  const at::Tensor result = empty_floats({left.columns(), right.columns()});
  multiply({.rows = left.columns(),
            .columns = right.columns(),
            .depth = left.rows(),
            .left = left.matrix().transposed(),
            .right = right.matrix(),
            .result = {mutable_floats_of(result), right.columns()}});
  return is_transposed ? result.t() : result;
}

/// The gradient before the activation, and its sum over the rows where `sums_rows`.
std::pair<at::Tensor, at::Tensor> through_activation(const at::Tensor& given, const at::Tensor& slopes,
                                                     bool sums_rows) {
  if (!slopes.defined() && !sums_rows) {
    return {given, {}};
  }
  const at::Tensor gradient = given.contiguous();
  const at::Tensor inner = slopes.defined() ? empty_floats(gradient.sizes()) : gradient;
  const int64_t width = gradient.size(-1);
  const int64_t parts = threads_for(gradient.numel());
  const SharedSum sums(parts, {width});
  const kernels::Rows from{floats_of(gradient), width};
  const kernels::Rows factors{floats_of(slopes), slopes.defined() ? width : 0};
  const kernels::OutputRows to{slopes.defined() ? mutable_floats_of(inner) : nullptr, factors.stride};
  for_each_row(gradient.numel() / width, parts, [&](int64_t row, int64_t part) {
    cpu_kernels().chain(from[row], factors[row], width, to[row], sums_rows ? sums.of(part) : nullptr);
  });
  return {inner, sums.total()};
}

/// Its inputs are the input, the weight and the bias.
class LinearOperation final : public OperationWithPlainForm {
 public:
  explicit LinearOperation(Activation activation) : activation_(activation) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    const Operand input(inputs[0]);
    const Operand weight(inputs[1]);
    const at::Tensor bias = contiguous(inputs[2]);
    at::DimVector shape(inputs[0].sizes());
    shape.back() = weight.rows();
    at::Tensor output = empty_floats(shape);
    const at::Tensor slopes = saved != nullptr && activation_ != Activation::None ? empty_floats(shape) : at::Tensor();
    multiply({.rows = input.rows(),
              .columns = weight.rows(),
              .depth = input.columns(),
              .left = input.matrix(),
              .right = weight.matrix().transposed(),
              .result = {mutable_floats_of(output), weight.rows()},
              .bias = floats_of(bias),
              .activation = activation_,
              .slopes = {mutable_floats_of(slopes), weight.rows()}});
    if (saved != nullptr) {
      if (!inputs[1].requires_grad() && activation_ == Activation::None) {
        // Behind a frozen weight, the gradients do not depend on the input's values.
        saved->front() = stand_in_for(inputs[0]);
      }
      saved->push_back(slopes);
    }
    return output;
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    const auto [inner, of_bias] = through_activation(given, saved[3], wanted[2]);
    const Operand gradient(inner);
    const at::Tensor of_input = wanted[0] ? empty_floats(saved[0].sizes()) : at::Tensor();
    if (wanted[0]) {
      const Operand weight(saved[1]);
      multiply({.rows = gradient.rows(),
                .columns = weight.columns(),
                .depth = weight.rows(),
                .left = gradient.matrix(),
                .right = weight.matrix(),
                .result = {mutable_floats_of(of_input), weight.columns()}});
    }
    return {of_input, wanted[1] ? weight_gradient(saved[1], Operand(saved[0]), gradient) : at::Tensor(), of_bias};
  }

  /// Without an activation, the forward pass need not be run again.
  Tensors differentiable_backward(const Tensors& saved, const at::Tensor& gradient,
                                  const std::vector<bool>& wanted) const override {
    if (activation_ != Activation::None) {
      return OperationWithPlainForm::differentiable_backward(saved, gradient, wanted);
    }
    const auto as_rows = [](const at::Tensor& tensor) { return tensor.reshape({-1, tensor.size(-1)}); };
    return {wanted[0] ? gradient.matmul(saved[1]) : at::Tensor(),
            wanted[1] ? as_rows(gradient).t().mm(as_rows(saved[0])) : at::Tensor(),
            wanted[2] ? as_rows(gradient).sum(0) : at::Tensor()};
  }

 private:
  /// Zeros of the same shape, in the memory of one.
  static at::Tensor stand_in_for(const at::Tensor& input) {
    return input.new_zeros({}).expand(input.sizes()).detach().requires_grad_();
  }

  at::Tensor plain_form(const Tensors& inputs) const override {
    return plain::activate(at::linear(inputs[0], inputs[1], inputs[2]), activation_);
  }

  Activation activation_;
};

class ActivationOperation final : public OperationWithPlainForm {
 public:
  explicit ActivationOperation(Activation activation) : activation_(activation) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    const at::Tensor input = inputs[0].contiguous();
    at::Tensor output = empty_floats(input.sizes());
    float* slopes = saved != nullptr ? mutable_floats_of(saved->emplace_back(empty_floats(input.sizes()))) : nullptr;
    const int64_t parts = threads_for(input.numel());
    run_parts(parts, [&, from = floats_of(input), to = mutable_floats_of(output)](int64_t part) {
      const Span own = share_of(input.numel(), part, parts, kernels::kMostLanes);
      cpu_kernels().activate(activation_, from + own.begin, own.size(), to + own.begin,
                             slopes != nullptr ? slopes + own.begin : nullptr);
    });
    return output;
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& /*wanted*/) const override {
    return {given * saved[1]};
  }

 private:
  at::Tensor plain_form(const Tensors& inputs) const override { return plain::activate(inputs[0], activation_); }

  Activation activation_;
};

}  // namespace

at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias, Activation activation) {
  require_linear("a linear layer", input, weight, bias);
  const Tensors inputs = {input, weight, bias};
  return fit_product_kernels(inputs) ? run_operation(std::make_shared<LinearOperation>(activation), inputs)
                                     : plain::activate(at::linear(input, weight, bias), activation);
}

at::Tensor activate(const at::Tensor& input, Activation activation) {
  return activation != Activation::None && input.defined() && fit_cpu_kernels(input)
             ? run_operation(std::make_shared<ActivationOperation>(activation), {input})
             : plain::activate(input, activation);
}

}  // namespace stoker::fused
