#pragma once

#include <set>

#include "nn/exported/graph.h"

namespace stoker::exported {

/// Gathers into a block the nodes of each numbered module, such as "layers.3", that can be run a second time. `buffers`
/// are the values that last from one call to the next.
void gather_blocks(Graph& graph, const std::set<ValueId>& buffers);

}  // namespace stoker::exported
