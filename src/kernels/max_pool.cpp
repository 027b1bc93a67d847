#include "kernels/max_pool.h"

#include <ATen/ops/max_pool2d.h>

#include "kernels/operation.h"

namespace stoker::fused {
namespace {

/// With fewer channels, most lanes of a vector would be idle. The bound is from benchmarks/substitution.cpp.
constexpr int64_t kFewestPooledChannels = 8;

class MaxPoolOperation final : public OperationWithPlainForm {
 public:
  MaxPoolOperation(const MaxPoolKernel& kernel, const MaxPoolKernel::Settings& settings)
      : kernel_(&kernel), settings_(settings) {}

  at::Tensor forward(const Tensors& inputs, Tensors* /*saved*/) const override {
    return kernel_->forward(inputs[0], settings_);
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& /*wanted*/) const override {
    return {kernel_->backward(saved[0], given, settings_)};
  }

 private:
  at::Tensor plain_form(const Tensors& inputs) const override {
    return at::max_pool2d(inputs[0], settings_.size, settings_.stride, settings_.padding);
  }

  const MaxPoolKernel* kernel_;
  MaxPoolKernel::Settings settings_;
};

/// One value serves both axes. A list of any other length gives values that no call may have.
std::array<int64_t, 2> for_both_axes(at::IntArrayRef values) {
  return values.size() == 1 || values.size() == 2 ? std::array{values.front(), values.back()}
                                                  : std::array<int64_t, 2>{-1, -1};
}

}  // namespace

std::optional<at::Tensor> max_pool_on_kernels(const at::Tensor& input, at::IntArrayRef size, at::IntArrayRef stride,
                                              at::IntArrayRef padding) {
  const MaxPoolKernel* kernel = find_kernel(&DeviceKernels::max_pool, input);
  const MaxPoolKernel::Settings settings{for_both_axes(size), for_both_axes(stride.empty() ? size : stride),
                                         for_both_axes(padding)};
  const auto is_valid = [&](size_t axis) {
    const int64_t length = input.sizes()[2 + axis];
    const int64_t window = settings.size[axis];
    const int64_t margin = settings.padding[axis];
    return window > 0 && window <= length && settings.stride[axis] > 0 && settings.stride[axis] <= length &&
           margin >= 0 && margin <= window / 2;
  };
  // With the channels last, LibTorch is vectorised too.
  if (kernel == nullptr || input.dim() != 4 || input.suggest_memory_format() != at::MemoryFormat::Contiguous ||
      input.size(1) < kFewestPooledChannels || !is_valid(0) || !is_valid(1)) {
    return std::nullopt;
  }
  return run_operation(std::make_shared<MaxPoolOperation>(*kernel, settings), {input});
}

}  // namespace stoker::fused
