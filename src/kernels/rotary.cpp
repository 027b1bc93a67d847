#include "kernels/rotary.h"

#include <utility>

#include <ATen/TensorOperators.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/cat.h>

#include "kernels/checks.h"
#include "kernels/operation.h"

namespace stoker::fused {
namespace {

at::Tensor rotate_plainly(const at::Tensor& tokens, const Rotation& rotation, float direction) {
  const int64_t size = 2 * rotation.sines.size(1);
  const Tensors halves = tokens.unflatten(1, {tokens.size(1) / size, size}).chunk(2, 2);
  const at::Tensor cosines = rotation.cosines.unsqueeze(1);
  const at::Tensor sines = rotation.sines.unsqueeze(1);
  return at::cat({at::addcmul(halves[0] * cosines, halves[1], sines, -direction),
                  at::addcmul(halves[1] * cosines, halves[0], sines, direction)},
                 2)
      .flatten(1)
      .to(tokens.scalar_type());
}

class RotaryOperation final : public KernelOperation {
 public:
  RotaryOperation(const RotaryKernel& kernel, Rotation rotation) : kernel_(&kernel), rotation_(std::move(rotation)) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    if (saved != nullptr) {
      saved->clear();
    }
    return kernel_->forward(inputs[0], rotation_, 1);
  }

  Tensors backward(const Tensors& /*saved*/, const at::Tensor& given,
                   const std::vector<bool>& /*wanted*/) const override {
    return {kernel_->forward(given, rotation_, -1)};
  }

  Tensors differentiable_backward(const Tensors& /*saved*/, const at::Tensor& given,
                                  const std::vector<bool>& /*wanted*/) const override {
    return {rotate_plainly(given, rotation_, -1)};
  }

 private:
  const RotaryKernel* kernel_;
  Rotation rotation_;
};

}  // namespace

at::Tensor rotate(const at::Tensor& tokens, const Rotation& rotation) {
  const int64_t size = 2 * rotation.sines.size(1);
  require_shape("a rotary embedding", "input", tokens, {rotation.sines.size(0), tokens.size(-1) / size * size});
  const RotaryKernel* kernel = find_kernel(&DeviceKernels::rotary, {tokens, rotation.cosines, rotation.sines});
  return kernel != nullptr ? run_operation(std::make_shared<RotaryOperation>(*kernel, rotation), {tokens})
                           : rotate_plainly(tokens, rotation, 1);
}

}  // namespace stoker::fused
