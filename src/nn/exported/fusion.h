#pragma once

#include <optional>

#include <c10/util/FunctionRef.h>

#include "nn/exported/graph.h"

namespace stoker::exported {

/// Wraps each of these in a fused node, if nothing else reads the values between its operators:
/// - consecutive linear layers with their activations;
/// - batch norm, with the convolution before it, or the residual after it, and with a ReLU.
void fuse_operators(Graph& graph);

/// Returns the value of an operator's argument with this name.
using ArgumentReader = c10::function_ref<c10::IValue(const Node& node, std::string_view argument)>;

/// Returns the result of a fused node's body. Returns nothing, and changes nothing, if no kernel applies.
std::optional<at::Tensor> run_on_kernels(const Nodes& nodes, ArgumentReader read);

}  // namespace stoker::exported
