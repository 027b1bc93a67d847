#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <ATen/core/ivalue.h>

#include <stoker/nn/module_model.h>

// These make a `ModelOutput` of the tuple or dict that a model from Python returns.
namespace stoker {

/// Takes "loss", "num_items", and "logits" or "predictions" as such, and any other tensor as an extra.
void add_named_output(ModelOutput& output, const std::string& name, const c10::IValue& value);
/// A scalar in first place is the loss, and the next tensor is the predictions.
std::string name_in_tuple(const ModelOutput& so_far, const c10::IValue& value, size_t position);

/// Replaces the output's loss with `loss` of its predictions. `model` names the model in an error.
ModelOutput scored_output(ModelOutput output, std::string_view model, const Batch& batch, const Loss& loss,
                          const SupervisedOptions& options);

}  // namespace stoker
