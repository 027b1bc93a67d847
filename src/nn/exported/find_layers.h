#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <torch/nn/module.h>

#include "nn/exported/program.h"

namespace stoker::exported {

/// Returns the module's path within a name such as "encoder.fc.weight".
std::string owner_of(const std::string& name);

/// Returns the value that the node would take as a layer's weight, if it is a linear layer's or an embedding's
/// operator.
std::optional<ValueId> layer_weight_of(const Node& node);

/// Makes a `stoker::Linear` or a `stoker::Embedding` for each module that is one, by the module's path. Its weight must
/// be tied to no other, and be used only by such an operator, so that an adapter changes every use of it.
std::map<std::string, std::shared_ptr<torch::nn::Module>> find_layers(const std::vector<Program*>& programs,
                                                                      const TensorDict& weights);

}  // namespace stoker::exported
