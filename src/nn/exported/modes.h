#pragma once

#include <string>

#include "nn/exported/graph.h"

// A graph has the mode that it was exported in: dropout's `train`, batch norm's `training` and the like are literals.
namespace stoker::exported {

/// Gives each node that is in training mode a form for evaluation.
void add_evaluation_mode(Graph& graph);

/// These describe a node that shows a graph's mode to be fixed, or return an empty text. The first looks for a graph
/// that is in evaluation mode throughout. The second looks for random numbers that evaluation does not turn off.
std::string find_fixed_evaluation(const Graph& graph);
std::string find_random_evaluation(const Graph& graph);

/// Returns whether the node only counts a batch norm's batches, in training mode.
bool is_batch_counter(const Node& node);

}  // namespace stoker::exported
