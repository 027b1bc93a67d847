#pragma once

#include <memory>

#include <stoker/nn/module_model.h>

namespace torch::jit {
struct Module;
}  // namespace torch::jit

namespace stoker {

// Both share the module's parameters. Each argument of its `forward` is the batch field of the same name.

/// A TorchScript module that computes its own loss. It returns a tensor, a tuple of the loss and the predictions, or a
/// dictionary with "loss", "num_items", "logits" or "predictions", and extras.
std::shared_ptr<Model> from_script(const torch::jit::Module& module);

/// A TorchScript module that returns predictions. A first argument that the batch lacks is given `input_name`.
std::shared_ptr<Model> supervised(const torch::jit::Module& module, Loss loss, SupervisedOptions options = {});

}  // namespace stoker
