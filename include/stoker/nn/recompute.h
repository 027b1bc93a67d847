#pragma once

#include <functional>
#include <vector>

#include <ATen/core/Tensor.h>

namespace stoker {

using Block = std::function<at::Tensor(const at::Tensor& input)>;
using MultiBlock = std::function<std::vector<at::Tensor>(const std::vector<at::Tensor>& inputs)>;

/// Runs `block`, and keeps its inputs but nothing that it computes. The backward pass runs it again, with the same
/// autocast and the same state of the global generators of the CPU and of the inputs' device, so the gradients are the
/// same, also for the tensors that it captures. It is called after your function has returned, so it must capture local
/// variables by value.
at::Tensor recompute(const Block& block, const at::Tensor& input);
std::vector<at::Tensor> recompute(const MultiBlock& block, const std::vector<at::Tensor>& inputs);

/// `recompute` during a Trainer's steps under `gradient_checkpointing`, and otherwise a plain call.
at::Tensor recompute_if_enabled(const Block& block, const at::Tensor& input);
std::vector<at::Tensor> recompute_if_enabled(const MultiBlock& block, const std::vector<at::Tensor>& inputs);

/// Makes `recompute_if_enabled` recompute on this thread, for a loop of your own.
class GradientCheckpointingScope {
 public:
  GradientCheckpointingScope();
  GradientCheckpointingScope(const GradientCheckpointingScope&) = delete;
  GradientCheckpointingScope& operator=(const GradientCheckpointingScope&) = delete;
  ~GradientCheckpointingScope();

  /// Whether any block has been run through `recompute` or `recompute_if_enabled` in it.
  bool was_used() const;

 private:
  uint64_t blocks_before_;
};

}  // namespace stoker
