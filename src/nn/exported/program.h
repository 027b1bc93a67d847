#pragma once

#include "io/exported/export_archive.h"
#include "nn/exported/aliases.h"
#include "nn/exported/graph.h"
#include "nn/exported/input_shapes.h"
#include "nn/exported/signature.h"

namespace stoker::exported {

/// Holds one exported graph, prepared for the interpreter but for its links to the modules.
struct Program {
  /// Throws a `ModelError` for what cannot run, and other exceptions if the JSON is malformed.
  explicit Program(const SerializedProgram& serialized);

  Graph graph;
  Signature signature;
  InputShapes shapes;
  TensorDict constants;
  /// This is the device that the graph's literals name.
  at::Device device;
  Aliases aliases;
};

}  // namespace stoker::exported
