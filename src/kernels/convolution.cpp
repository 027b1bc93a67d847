#include "kernels/convolution.h"

#include <utility>

#include <ATen/Context.h>
#include <ATen/ops/convolution_backward.h>

#include "kernels/operation.h"

namespace stoker::fused {
namespace {

class ConvolutionOperation final : public KernelOperation {
 public:
  ConvolutionOperation(const ConvolutionKernel& kernel, ConvolutionKernel::Settings settings)
      : kernel_(&kernel), settings_(std::move(settings)) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    if (saved != nullptr) {
      saved->pop_back();  // The bias stays free to change.
    }
    return kernel_->forward(inputs, settings_);
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    return {wanted[0] ? kernel_->input_gradient(saved[1], given, settings_) : at::Tensor(),
            wanted[1] ? kernel_->weight_gradient(saved[0], given, settings_) : at::Tensor(),
            wanted[2] ? given.sum({0, 2, 3}) : at::Tensor()};
  }

  Tensors differentiable_backward(const Tensors& saved, const at::Tensor& given,
                                  const std::vector<bool>& wanted) const override {
    const auto [of_input, of_weight, of_bias] = at::convolution_backward(
        given, saved[0], saved[1], at::IntArrayRef(settings_.output_channels), /*stride=*/{1, 1},
        {settings_.padding, settings_.padding}, /*dilation=*/{1, 1}, /*transposed=*/false, /*output_padding=*/{0, 0},
        /*groups=*/1, {wanted[0], wanted[1], wanted[2]});
    return {of_input, of_weight, of_bias};
  }

 private:
  const ConvolutionKernel* kernel_;
  ConvolutionKernel::Settings settings_;
};

bool is_channels_last(const at::Tensor& tensor) {
  return tensor.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
}

}  // namespace

std::optional<at::Tensor> convolution_on_kernels(const at::Tensor& input, const at::Tensor& weight,
                                                 const at::Tensor& bias, int64_t padding) {
  const Tensors inputs = {input, weight, bias};
  const ConvolutionKernel* kernel = find_kernel(&DeviceKernels::convolution, inputs);
  // Without oneDNN, LibTorch may choose NNPACK, which has other rules for the output's layout.
  if (kernel == nullptr || !at::globalContext().userEnabledMkldnn() || !weight.defined() || input.dim() != 4 ||
      weight.dim() != 4 || !weight.sizes().slice(1).equals({input.size(1), 3, 3}) ||
      (bias.defined() && !bias.sizes().equals({weight.size(0)})) || padding < 0 || padding > 2 ||
      std::min(input.size(2), input.size(3)) + (2 * padding) < 3) {
    return std::nullopt;
  }
  const ConvolutionKernel::Settings settings{.input_shape = at::DimVector(input.sizes()),
                                             .output_channels = weight.size(0),
                                             .padding = padding,
                                             .layout = is_channels_last(input) || is_channels_last(weight)
                                                           ? at::MemoryFormat::ChannelsLast
                                                           : at::MemoryFormat::Contiguous};
  if (!kernel->outruns_libtorch(settings)) {
    return std::nullopt;
  }
  return run_operation(std::make_shared<ConvolutionOperation>(*kernel, settings), inputs);
}

}  // namespace stoker::fused
