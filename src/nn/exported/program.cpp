#include "nn/exported/program.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "io/exported/export_types.h"
#include "nn/exported/blocks.h"
#include "nn/exported/fusion.h"
#include "nn/exported/modes.h"
#include "nn/exported/read_graph.h"

namespace stoker::exported {
namespace {

using nlohmann::json;

/// PyTorch raises the minor version only for additions, which are refused where they are used.
const json& module_of_known_version(const json& program) {
  constexpr int64_t kSchemaVersion = 8;
  if (const int64_t version = read_integer(program.at("schema_version").at("major")); version != kSchemaVersion) {
    throw IoError(fmt::format("its graph has version {} of PyTorch's schema, and this Stoker reads version {}", version,
                              kSchemaVersion));
  }
  return program.at("graph_module");
}

at::Device device_of(const json& program, const Signature& signature) {
  const json& tensors = program.at("graph_module").at("graph").at("tensor_values");
  return signature.inputs.empty() ? at::Device(at::kCPU)
                                  : read_device(tensors.at(signature.inputs.front().placeholder).at("device"));
}

c10::OperatorHandle operator_named(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
}

void apply_updates_in_place(Graph& graph, const Signature& signature) {
  Node scope{.kind = Node::Kind::GradMode, .arguments = {{.literal = false}}};
  for (const auto& [target, source] : signature.updates) {
    // Batch norm saves its old statistics for a backward pass that does not use them, so autograd must not be told.
    const ValueId untracked = graph.num_values++;
    scope.body.push_back({.name = "the update of a buffer",
                          .op = operator_named("aten::data"),
                          .arguments = {value_argument(target)},
                          .results = {{.values = {untracked}}}});
    scope.body.push_back({.name = "the update of a buffer",
                          .op = operator_named("aten::copy_"),
                          .arguments = {value_argument(untracked), value_argument(source), {.literal = false}},
                          .results = {{}}});
  }
  if (!scope.body.empty()) {
    graph.nodes.push_back(std::move(scope));
  }
}

/// Export drops a `contiguous` that did nothing on its device. Under other kernels, the `view` after it would fail.
void relax_views(Graph& graph) {
  const Aliases aliases(graph);
  const c10::OperatorHandle view = operator_named("aten::view");
  size_t position = 0;
  for_each_node(graph.nodes, [&](Node& node) {
    const std::optional<ValueId> viewed = node.op == view ? node.value_of("self") : std::nullopt;
    if (viewed && !aliases.is_written_from(*viewed, position)) {
      node.op = operator_named("aten::reshape");
    }
    ++position;
  });
}

/// Python code such as `zeros(n, dtype=x.dtype).index_add_(0, i, x)` is exported with a literal dtype, which `x` no
/// longer has under mixed precision.
void mark_operators_of_one_dtype(Graph& graph) {
  for_each_node(graph.nodes, [](Node& node) {
    for (const std::string_view start : {"aten.index_add", "aten.index_put", "aten.index_copy", "aten.index_reduce",
                                         "aten.scatter", "aten.masked_scatter", "aten.lerp"}) {
      node.needs_one_dtype = node.needs_one_dtype || node.name.starts_with(start);
    }
  });
}

/// Export reads a size from any input that has it. Were that the labels, the model could not predict without them.
void read_sizes_from_features(Graph& graph, const Signature& signature, const InputShapes& shapes) {
  std::map<ValueId, size_t> labels;
  std::map<std::string, std::pair<ValueId, int64_t>> sources;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    if (signature.inputs[i].name.find("label") != std::string::npos) {
      labels[signature.inputs[i].value] = i;
      continue;
    }
    for (size_t dim = 0; dim < shapes.inputs()[i].shape.size(); ++dim) {
      sources.try_emplace(shapes.formula_of(i, dim), signature.inputs[i].value, static_cast<int64_t>(dim));
    }
  }
  sources.erase("");
  for_each_node(graph.nodes, [&](Node& node) {
    const std::optional<ValueId> read = node.name == "aten.sym_size.int" ? node.value_of("self") : std::nullopt;
    if (read && labels.contains(*read)) {
      const auto source =
          sources.find(shapes.formula_of(labels.at(*read), static_cast<size_t>(node.literal_of("dim").toInt())));
      if (source != sources.end()) {
        node.arguments = {value_argument(source->second.first), {.literal = source->second.second}};
      }
    }
  });
}

/// What is used in a branch is freed after the whole condition, since that branch may not run.
void find_last_users(Nodes& nodes, Node* condition, std::vector<Node*>& last_user) {
  for (Node& node : nodes) {
    Node* const user = condition != nullptr ? condition : &node;
    for (const std::vector<ValueId>& values : {node.defines(), node.reads()}) {
      for (const ValueId value : values) {
        last_user[value] = user;
      }
    }
    Node* const inner = node.other_body.empty() ? condition : user;
    find_last_users(node.body, inner, last_user);
    find_last_users(node.other_body, inner, last_user);
  }
}

void mark_last_uses(Graph& graph) {
  std::vector<Node*> last_user(graph.num_values);
  find_last_users(graph.nodes, nullptr, last_user);
  for (const std::optional<ValueId>& output : graph.outputs) {
    if (output) {
      last_user[*output] = nullptr;
    }
  }
  for (ValueId value = 0; value < graph.num_values; ++value) {
    if (last_user[value] != nullptr) {
      last_user[value]->last_uses.push_back(value);
    }
  }
}

/// Returns the aliases of the finished graph.
Aliases prepare(Graph& graph, const Signature& signature, const InputShapes& shapes) {
  std::set<ValueId> buffers;
  for (const Signature::State& state : signature.state) {
    if (state.kind != Signature::State::Kind::Parameter) {
      buffers.insert(state.value);
    }
  }
  read_sizes_from_features(graph, signature, shapes);
  relax_views(graph);
  mark_operators_of_one_dtype(graph);
  apply_updates_in_place(graph, signature);
  add_evaluation_mode(graph);
  gather_blocks(graph, buffers);
  fuse_operators(graph);
  mark_last_uses(graph);
  return Aliases(graph);
}

}  // namespace

Program::Program(const SerializedProgram& serialized)
    : graph(read_graph(module_of_known_version(serialized.json).at("graph"))),
      signature(read_signature(serialized.json.at("graph_module"), graph)),
      shapes(serialized.json, signature.inputs),
      constants(serialized.constants),
      device(device_of(serialized.json, signature)),
      aliases(prepare(graph, signature, shapes)) {}

}  // namespace stoker::exported
