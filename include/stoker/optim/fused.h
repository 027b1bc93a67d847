#pragma once

#include <memory>
#include <vector>

#include <stoker/optim/optimizer.h>

// Optimizers on ATen's fused kernels, which clip and update in one pass. They compute what PyTorch's do, for parameters
// of any layout, and for sparse gradients as if they were dense. Frozen parameters are left out.

namespace stoker {

struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.0;
  bool amsgrad = false;
};

/// Decay shrinks the weights.
std::shared_ptr<Optimizer> adamw(const std::vector<ParameterGroup>& groups, const AdamOptions& options = {});
/// Decay is added to the gradient.
std::shared_ptr<Optimizer> adam(const std::vector<ParameterGroup>& groups, const AdamOptions& options = {});

struct SgdOptions {
  double learning_rate = 1e-3;
  double momentum = 0.0;
  double dampening = 0.0;
  double weight_decay = 0.0;
  bool nesterov = false;
};

std::shared_ptr<Optimizer> sgd(const std::vector<ParameterGroup>& groups, const SgdOptions& options = {});

}  // namespace stoker
