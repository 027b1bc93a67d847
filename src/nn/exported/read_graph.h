#pragma once

#include <nlohmann/json.hpp>

#include "nn/exported/graph.h"

namespace stoker::exported {

/// Reads the "graph" of an exported program. Throws a `ModelError` that lists each operator that cannot run, and other
/// exceptions if the JSON is malformed.
Graph read_graph(const nlohmann::json& graph);

}  // namespace stoker::exported
