#include "kernels/checks.h"
#include "kernels/dropout.h"
#include "kernels/operation.h"
#include "kernels/plain.h"

namespace stoker::fused {
namespace {

class NormOperation final : public OperationWithPlainForm {
 public:
  NormOperation(const NormKernel& kernel, const Norm& norm, const DeviceDropout& dropout)
      : kernel_(&kernel), settings_{.epsilon = norm.epsilon, .is_rms = norm.is_rms, .dropout = dropout} {}

  at::Tensor forward(const Tensors& inputs, Tensors* /*saved*/) const override {
    return kernel_->forward(inputs, settings_);
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    return kernel_->backward(saved, given, settings_, wanted);
  }

 private:
  at::Tensor plain_form(const Tensors& inputs) const override {
    return plain::normalize(
        inputs[1].defined() ? apply_dropout(settings_.dropout, inputs[0], inputs[1]) : inputs[0],
        {.weight = inputs[2], .bias = inputs[3], .epsilon = settings_.epsilon, .is_rms = settings_.is_rms});
  }

  const NormKernel* kernel_;
  NormKernel::Settings settings_;
};

void require_norm(const at::Tensor& input, const Norm& norm) {
  require_features("a norm", input);
  require_shape("a norm", "weight", norm.weight, {input.size(-1)});
  if (norm.bias.defined()) {
    require_shape("a norm", "bias", norm.bias, {input.size(-1)});
  }
}

}  // namespace

at::Tensor normalize(const at::Tensor& input, const Norm& norm) {
  require_norm(input, norm);
  const Tensors inputs = {input, {}, norm.weight, norm.bias};
  const NormKernel* kernel = find_kernel(&DeviceKernels::norm, inputs);
  return kernel != nullptr ? run_operation(std::make_shared<NormOperation>(*kernel, norm, DeviceDropout()), inputs)
                           : plain::normalize(input, norm);
}

at::Tensor dropout_add_normalize(const at::Tensor& input, const at::Tensor& residual, double probability,
                                 const Norm& norm) {
  require_norm(input, norm);
  require_shape("a norm", "residual", residual, input.sizes());
  check_dropout(probability);
  const Tensors inputs = {input, residual, norm.weight, norm.bias};
  const NormKernel* kernel = find_kernel(&DeviceKernels::norm, inputs);
  return kernel != nullptr && is_kernel_dropout(probability)
             ? run_operation(std::make_shared<NormOperation>(*kernel, norm, draw_dropout(probability, input.device())),
                             inputs)
             : normalize(dropout_add(input, residual, probability), norm);
}

}  // namespace stoker::fused
