#include "kernels/batch_norm.h"

#include <algorithm>
#include <utility>

#include <ATen/ops/empty.h>
#include <ATen/ops/native_batch_norm_backward.h>
#include <ATen/ops/threshold_backward.h>

#include "kernels/operation.h"
#include "runtime/device/widened.h"

namespace stoker::fused {
namespace {

/// With fewer values in a plane, most lanes of a vector would be idle. The bound is from benchmarks/substitution.cpp.
constexpr int64_t kSmallestPlane = 4;

class BatchNormOperation final : public KernelOperation {
 public:
  /// It reads or writes `statistics` during the forward pass, and leaves them to autograd after that.
  BatchNormOperation(const BatchNormKernel& kernel, const BatchNormCall& call,
                     const BatchNormKernel::Statistics& statistics)
      : kernel_(&kernel),
        settings_{call.epsilon, call.uses_batch_statistics, call.has_relu},
        statistics_(&statistics) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    at::Tensor output = kernel_->forward(inputs, *statistics_, settings_);
    if (saved != nullptr) {
      *saved = {inputs[0], inputs[1], statistics_->mean, statistics_->variance,
                settings_.has_relu ? output : at::Tensor()};
    }
    return output;
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    return kernel_->backward(
        {.input = saved[0], .weight = saved[1], .statistics = {saved[2], saved[3]}, .output = saved[4]}, given,
        settings_, wanted);
  }

  Tensors differentiable_backward(const Tensors& saved, const at::Tensor& given,
                                  const std::vector<bool>& wanted) const override {
    const at::Tensor gradient = settings_.has_relu ? at::threshold_backward(given, saved[4], 0) : given;
    // LibTorch reads the first pair of statistics in evaluation, and the second in training.
    const auto [of_input, of_weight, of_bias] =
        at::native_batch_norm_backward(widened(gradient), widened(saved[0]), saved[1], saved[2], saved[3], saved[2],
                                       saved[3].add(settings_.epsilon).rsqrt(), settings_.uses_batch_statistics,
                                       settings_.epsilon, {wanted[0], wanted[1], wanted[2]});
    return {of_input, of_weight, of_bias, gradient};
  }

 private:
  const BatchNormKernel* kernel_;
  BatchNormKernel::Settings settings_;
  const BatchNormKernel::Statistics* statistics_;
};

/// With the channels last, LibTorch is as fast.
bool has_large_planes(const at::Tensor& input) {
  return input.dim() >= 3 && input.is_contiguous() && input.suggest_memory_format() == at::MemoryFormat::Contiguous &&
         input.numel() >= kSmallestPlane * input.size(0) * input.size(1);
}

bool has_suitable_residual(const BatchNormKernel& kernel, const BatchNormCall& call) {
  const at::Tensor& residual = call.residual;
  // If only the residual needs a gradient, LibTorch saves nothing for the norm.
  const bool keeps_more = builds_graph(residual) && !builds_graph({call.input, call.weight, call.bias});
  return !residual.defined() || (!keeps_more && kernel.accepts(residual) && residual.dtype() == call.input.dtype() &&
                                 residual.sizes() == call.input.sizes() && residual.strides() == call.input.strides());
}

}  // namespace

bool has_valid_parameters(const BatchNormCall& call, int64_t channels) {
  const auto is_per_channel = [&](const at::Tensor& vector) {
    return !vector.defined() || (vector.sizes().equals({channels}) && vector.is_contiguous());
  };
  const bool is_tracking = call.running_mean.defined();
  return std::ranges::all_of(std::array{call.weight, call.bias, call.running_mean, call.running_variance},
                             is_per_channel) &&
         call.running_variance.defined() == is_tracking && (is_tracking || call.uses_batch_statistics) &&
         !builds_graph({call.running_mean, call.running_variance}) && call.epsilon > 0;
}

std::optional<at::Tensor> batch_norm_on_kernels(const BatchNormCall& call) {
  const BatchNormKernel* kernel = find_kernel(
      &DeviceKernels::batch_norm, {call.input, call.weight, call.bias, call.running_mean, call.running_variance});
  if (kernel == nullptr || !has_large_planes(call.input) || !has_valid_parameters(call, call.input.size(1)) ||
      !has_suitable_residual(*kernel, call)) {
    return std::nullopt;
  }
  const int64_t channels = call.input.size(1);
  const BatchNormKernel::Statistics running{call.running_mean, call.running_variance};
  const auto fresh = [&] { return at::empty({channels}, call.input.options().dtype(at::kFloat)); };
  const BatchNormKernel::Statistics used =
      call.uses_batch_statistics ? BatchNormKernel::Statistics{fresh(), fresh()} : running;
  at::Tensor output = run_operation(std::make_shared<BatchNormOperation>(*kernel, call, used),
                                    {call.input, call.weight, call.bias, call.residual});
  if (call.uses_batch_statistics && running.mean.defined()) {
    kernel->update(running, used, call.input.numel() / channels, call.momentum);
  }
  return output;
}

}  // namespace stoker::fused
