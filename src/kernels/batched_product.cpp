#include "kernels/batched_product.h"

#include "kernels/operation.h"

namespace stoker::fused {
namespace {

class BatchedProductOperation final : public KernelOperation {
 public:
  explicit BatchedProductOperation(const BatchedProductKernel& kernel) : kernel_(&kernel) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    if (saved != nullptr) {  // Each operand is needed only for the other's gradient.
      *saved = {inputs[1].requires_grad() ? inputs[0] : at::Tensor(),
                inputs[0].requires_grad() ? inputs[1] : at::Tensor()};
    }
    return kernel_->forward(inputs[0], inputs[1]);
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    return {wanted[0] ? kernel_->forward(given, saved[1].mT()) : at::Tensor(),
            wanted[1] ? kernel_->forward(saved[0].mT(), given) : at::Tensor()};
  }

  Tensors differentiable_backward(const Tensors& saved, const at::Tensor& given,
                                  const std::vector<bool>& wanted) const override {
    return {wanted[0] ? given.bmm(saved[1].mT()) : at::Tensor(), wanted[1] ? saved[0].mT().bmm(given) : at::Tensor()};
  }

 private:
  const BatchedProductKernel* kernel_;
};

}  // namespace

std::optional<at::Tensor> batched_product_on_kernels(const at::Tensor& left, const at::Tensor& right) {
  const BatchedProductKernel* kernel = find_kernel(&DeviceKernels::batched_product, {left, right});
  if (kernel == nullptr || !right.defined() || left.dim() != 3 || right.dim() != 3 || left.size(0) != right.size(0) ||
      left.size(2) != right.size(1) || !kernel->outruns_libtorch(left, right)) {
    return std::nullopt;
  }
  return run_operation(std::make_shared<BatchedProductOperation>(*kernel), {left, right});
}

}  // namespace stoker::fused
