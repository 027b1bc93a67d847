#pragma once

#include <torch/nn/module.h>

#include "core/tensors/deferred_tensors.h"

namespace stoker {

/// Works like `dense_state_dict`, but merges a layer only when its weight is asked for. `module` must outlive it.
DeferredTensors dense_weights(const torch::nn::Module& module);

}  // namespace stoker
