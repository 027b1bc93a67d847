#pragma once

#include <memory>
#include <vector>

#include "kernels/device_kernels.h"

namespace stoker::fused {

/// Connects a device's kernel to autograd. Some of an operation's inputs may be undefined.
class KernelOperation {
 public:
  virtual ~KernelOperation() = default;

  /// `saved` is null if no gradient is needed. Otherwise it arrives holding the inputs, and must be left holding what
  /// `backward` needs. An input that stays there keeps its memory, and the caller may no longer change it in place.
  virtual at::Tensor forward(const Tensors& inputs, Tensors* saved) const = 0;
  /// Returns one gradient for each input. Those that are not `wanted` may be undefined.
  virtual Tensors backward(const Tensors& saved, const at::Tensor& gradient, const std::vector<bool>& wanted) const = 0;
  /// Does the same in ATen operations, which can be differentiated again.
  virtual Tensors differentiable_backward(const Tensors& saved, const at::Tensor& gradient,
                                          const std::vector<bool>& wanted) const = 0;
  /// Returns false for a saved tensor that only a second derivative needs. Otherwise the caller may still change it.
  virtual bool backward_reads(size_t /*position*/) const { return true; }
};

/// Takes the operation's second derivative from its plain form, which gets 16-bit inputs as float32.
class OperationWithPlainForm : public KernelOperation {
 public:
  Tensors differentiable_backward(const Tensors& saved, const at::Tensor& gradient,
                                  const std::vector<bool>& wanted) const override;

 private:
  virtual at::Tensor plain_form(const Tensors& inputs) const = 0;
};

/// Returns whether autograd records an operation on these inputs.
bool builds_graph(at::ArrayRef<at::Tensor> inputs);
at::Tensor run_operation(std::shared_ptr<const KernelOperation> operation, const Tensors& inputs);

}  // namespace stoker::fused
