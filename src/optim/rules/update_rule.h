#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>

namespace stoker {

class UpdateRule;

/// Holds the tensors for one call of a fused kernel. They are real, dense, and of one device and dtype. Each gradient,
/// and each moment of its parameter's shape, has that parameter's layout, because the kernels ignore strides and do not
/// report a mismatch.
struct KernelCall {
  const UpdateRule* rule = nullptr;
  std::vector<at::Tensor> parameters{};
  std::vector<at::Tensor> gradients{};
  /// There is one list for each kind of moment.
  std::vector<std::vector<at::Tensor>> moments{};
  /// These count each parameter's optimizer steps, including this one.
  std::vector<at::Tensor> steps{};
  /// This is the step count, if it is the same for all parameters and the host knows it.
  std::optional<int64_t> step{};
  double learning_rate = 0.0;
  /// If this is defined, it holds the learning rate, which a CUDA graph must not have as a constant.
  at::Tensor learning_rate_on_device{};
  double weight_decay = 0.0;
  /// The kernel divides the gradients by this.
  std::optional<at::Tensor> grad_scale{};
  /// If this holds 1, the kernel changes nothing.
  std::optional<at::Tensor> skip{};

  /// Calls `kernel` with the learning rate, as a tensor or as a number.
  void with_learning_rate(const auto& kernel) const {
    learning_rate_on_device.defined() ? kernel(learning_rate_on_device) : kernel(learning_rate);
  }
  /// Returns `tensor` times the learning rate.
  at::Tensor times_learning_rate(const at::Tensor& tensor) const {
    return learning_rate_on_device.defined() ? tensor.mul(learning_rate_on_device) : tensor.mul(learning_rate);
  }
  /// Returns parameter `i` after decoupled weight decay, in float32 or wider.
  at::Tensor decayed(size_t i) const;
  /// Returns 1 - beta^step for parameter `i`.
  at::Tensor bias_correction(size_t i, double beta) const;
  /// Returns whether the device has ATen's fused kernel of that name.
  bool has_aten_kernel(const char* name) const;
};

/// Holds the arithmetic of one kind of optimizer. The state belongs to a `FusedOptimizer`.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  /// Names the state tensors of a parameter. The names are part of the checkpoint format.
  virtual std::vector<std::string> moment_names() const = 0;
  /// The default is zeros like the parameter.
  virtual std::vector<at::Tensor> initial_moments(const at::Tensor& parameter) const;
  /// Returns whether a slice of a parameter can be updated alone, with the same slice of each moment of its shape.
  virtual bool is_elementwise() const { return true; }
  /// Returns false if the host must know which steps were skipped.
  virtual bool can_step_on_device() const { return true; }

  /// Updates all tensors of the call at once. Returns false, and does nothing, if there is no kernel for them.
  virtual bool run_kernel(const KernelCall& /*call*/) const { return false; }
  /// Computes the update of tensor `i` in plain ATen operations. Returns the new parameter, then the new moments.
  virtual std::vector<at::Tensor> plain_update(const KernelCall& call, size_t i, const at::Tensor& gradient) const = 0;

  /// A rule that returns true implements `Optimizer::set_training` in the second.
  virtual bool has_training_weights() const { return false; }
  virtual void set_training(bool /*training*/, const at::Tensor& /*parameter*/,
                            const std::vector<at::Tensor>& /*moments*/) const {}
};

}  // namespace stoker
