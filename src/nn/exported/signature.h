#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "nn/exported/graph.h"

namespace stoker::exported {

/// Says what each of a graph's inputs and outputs is in Python.
struct Signature {
  struct State {
    enum class Kind : uint8_t {
      Parameter,
      Buffer,
      /// These two are in no state dict.
      NonPersistentBuffer,
      Constant,
    };

    Kind kind;
    std::string name;
    ValueId value;
  };

  struct Input {
    std::string name;
    ValueId value;
    /// This is the input's name in the serialized graph.
    std::string placeholder;
  };

  struct Output {
    /// The name is empty for an item of a plain tuple, and for the only output.
    std::string name;
    size_t position;
    ValueId value;
  };

  /// A decomposed graph returns a buffer's new value instead of changing it in place.
  struct Update {
    ValueId target;
    ValueId source;
  };

  std::vector<State> state{};
  std::vector<Input> inputs{};
  /// Leaves out what is nested within the returned tuple or dict.
  std::vector<Output> outputs{};
  std::vector<Update> updates{};
};

/// `module` is the program's "graph_module", from which `graph` was read.
Signature read_signature(const nlohmann::json& module, const Graph& graph);

}  // namespace stoker::exported
