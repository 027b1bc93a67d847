#pragma once

#include <memory>
#include <vector>

#include <stoker/core/registry.h>
#include <stoker/optim/optimizer.h>

namespace stoker {

/// An optimizer uses these values for whatever its `Spec` omits. The Trainer fills them from its arguments.
struct OptimizerDefaults {
  double learning_rate = 1e-3;
  double weight_decay = 0.0;
  double adam_beta1 = 0.9;
  double adam_beta2 = 0.999;
  double adam_epsilon = 1e-8;
  /// Muon asks it for the embeddings and heads. If it is null, Muon takes every matrix.
  const Model* model = nullptr;
};

using OptimizerRegistry = Registry<std::shared_ptr<Optimizer>, std::vector<ParameterGroup>, OptimizerDefaults>;

/// Holds adamw, muon and the others of docs/optimization.md, and whatever you add.
OptimizerRegistry& optimizer_registry();

std::shared_ptr<Optimizer> get_optimizer(const Spec& spec, const std::vector<ParameterGroup>& groups,
                                         const OptimizerDefaults& defaults = {});

}  // namespace stoker
