#pragma once

#include <torch/optim/optimizer.h>

#include <stoker/core/saved_state.h>

namespace stoker {

// Between what a torch optimizer's own `save` and `load` use, and JSON plus named tensors. No pickle is involved.

/// Throws where the optimizer writes nothing, as it does where `save` is not overridden.
void save_archive(const torch::optim::Optimizer& optimizer, SavedState& state);
/// Throws where the optimizer does not then hold the saved tensors.
void load_archive(torch::optim::Optimizer& optimizer, const SavedState& state);

}  // namespace stoker
