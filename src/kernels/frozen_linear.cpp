#include "kernels/frozen_linear.h"

#include <utility>

#include <ATen/TensorOperators.h>
#include <ATen/ops/linear.h>

#include <stoker/runtime/autocast.h>

#include "kernels/checks.h"
#include "kernels/operation.h"

namespace stoker::fused {
namespace {

const FrozenLinearKernel* frozen_kernel_for(const Tensors& inputs, const FrozenLayer& layer) {
  const at::Tensor& weight = layer.weight;
  const bool is_widened = weight.element_size() < 4 && weight.device() == inputs[0].device();
  return find_kernel(&DeviceKernels::frozen_linear,
                     {inputs[0], inputs[1], inputs[2], layer.bias, is_widened ? layer.scales : weight});
}

at::ScalarType product_dtype(const at::Tensor& input) {
  return autocast_dtype(input.device().type()).value_or(input.scalar_type());
}

class FrozenLinearOperation final : public KernelOperation {
 public:
  /// Without a kernel, there must be no LoRA.
  FrozenLinearOperation(const FrozenLinearKernel* kernel, FrozenLayer layer, double scale, at::IntArrayRef input_shape)
      : kernel_(kernel), layer_(std::move(layer)), scale_(scale), input_shape_(input_shape) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    if (saved != nullptr && !inputs[1].defined()) {
      saved->front().reset();  // Only LoRA's gradients need the input.
    }
    if (kernel_ == nullptr) {
      return at::linear(inputs[0], layer_.weight_as(product_dtype(inputs[0])), layer_.bias);
    }
    auto [output, narrow] = kernel_->forward(inputs, layer_, scale_);
    if (saved != nullptr) {
      saved->push_back(std::move(narrow));
    }
    return output;
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    if (kernel_ == nullptr) {
      return differentiable_backward(saved, given, wanted);
    }
    Tensors found = kernel_->backward(saved, given, layer_, scale_, wanted);
    found[0] = wanted[0] ? found[0].view(input_shape_) : at::Tensor();
    return found;
  }

  Tensors differentiable_backward(const Tensors& saved, const at::Tensor& given,
                                  const std::vector<bool>& /*wanted*/) const override {
    const at::Tensor through_base = given.matmul(layer_.weight_as(given.scalar_type()));
    if (!saved[1].defined()) {
      return {through_base, {}, {}};
    }
    const at::Tensor input = saved[0].reshape({-1, input_shape_.back()});
    const at::Tensor gradient = given.reshape({-1, given.size(-1)}) * scale_;
    const at::Tensor of_narrow = gradient.mm(saved[2]);
    return {through_base + of_narrow.mm(saved[1]).view(input_shape_), of_narrow.t().mm(input),
            gradient.t().mm(at::linear(input, saved[1]))};
  }

 private:
  const FrozenLinearKernel* kernel_;
  FrozenLayer layer_;
  double scale_;
  at::DimVector input_shape_;
};

at::Tensor run_frozen_linear(const Tensors& inputs, const FrozenLayer& layer, double scale) {
  require_linear("a linear layer", inputs[0], layer.weight, layer.bias);
  return run_operation(
      std::make_shared<FrozenLinearOperation>(frozen_kernel_for(inputs, layer), layer, scale, inputs[0].sizes()),
      inputs);
}

}  // namespace

at::Tensor FrozenLayer::weight_as(at::ScalarType dtype) const {
  return (scales.defined() ? weight * scales.unsqueeze(1) : weight).to(dtype);
}

at::Tensor frozen_linear(const at::Tensor& input, const FrozenLayer& layer) {
  if (!layer.scales.defined() && layer.weight.scalar_type() == product_dtype(input)) {
    return linear(input, layer.weight, layer.bias);
  }
  return run_frozen_linear({input, {}, {}}, layer, 0);
}

bool can_fuse_lora(const at::Tensor& input, const FrozenLayer& layer, const at::Tensor& down, const at::Tensor& up) {
  return input.defined() && frozen_kernel_for({input, down, up}, layer) != nullptr;
}

at::Tensor frozen_linear_with_lora(const at::Tensor& input, const FrozenLayer& layer, const at::Tensor& down,
                                   const at::Tensor& up, double scale) {
  return run_frozen_linear({input, down, up}, layer, scale);
}

}  // namespace stoker::fused
