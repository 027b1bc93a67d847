#include "nn/exported/signature.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json/json_values.h"
#include "core/messages/text.h"

namespace stoker::exported {
namespace {

using nlohmann::json;
using StateKind = Signature::State::Kind;

/// Describes how Python's tuples, lists and dicts were flattened into the graph's inputs or outputs.
class TreeSpec {
 public:
  TreeSpec(const json& module, const char* key)
      : tree_(parse_json(module.at("module_call_graph").at(0).at("signature").at(key).get<std::string>()).at(1)),
        named_tuples_(module.value("treespec_namedtuple_fields", json::object())) {}

  const json& root() const { return tree_; }
  static bool is_leaf(const json& tree) { return tree.at("type").is_null(); }
  static const json& children_of(const json& tree) { return tree.at("children_spec"); }

  /// Returns the keys of a dict, a dataclass or a named tuple, and empty names for the items of anything else.
  std::vector<std::string> keys_of(const json& tree) const {
    const std::string context = tree.at("context").is_string() ? tree.at("context").get<std::string>() : "";
    json keys = named_tuples_.contains(context) ? named_tuples_.at(context).at("field_names") : json::array();
    if (context.starts_with('[')) {
      keys = parse_json(context);
      keys = !keys.empty() && keys.front().is_array() ? json(keys.front()) : keys;  // A dataclass also lists its Nones.
    }
    std::vector<std::string> names;
    std::ranges::transform(keys, std::back_inserter(names), [](const json& key) { return as_plain_text(key); });
    names.resize(children_of(tree).size());
    return names;
  }

  /// Appends a name for each leaf: its key, or else its list's name and its position.
  void name_leaves(const json& tree, const std::string& name, std::vector<std::string>& names) const {
    if (is_leaf(tree)) {
      names.push_back(name);
      return;
    }
    const std::vector<std::string> keys = keys_of(tree);
    for (size_t i = 0; i < keys.size(); ++i) {
      name_leaves(children_of(tree).at(i), keys[i].empty() ? fmt::format("{}_{}", name, i) : keys[i], names);
    }
  }

 private:
  json tree_;
  json named_tuples_;
};

std::vector<std::string> input_names(const json& module) {
  const TreeSpec spec(module, "in_spec");
  const json& arguments = module.at("module_call_graph").at(0).at("signature").at("forward_arg_names");
  const json& positional = TreeSpec::children_of(TreeSpec::children_of(spec.root()).at(0));
  std::vector<std::string> names;
  for (size_t i = 0; i < positional.size(); ++i) {
    spec.name_leaves(positional.at(i),
                     i < arguments.size() ? arguments.at(i).get<std::string>() : fmt::format("arg_{}", i), names);
  }
  spec.name_leaves(TreeSpec::children_of(spec.root()).at(1), "", names);
  return names;
}

ValueId value_at(const std::vector<std::optional<ValueId>>& values, size_t position) {
  const std::optional<ValueId>& value = values.at(position);
  if (!value) {
    throw IoError("its signature does not fit its graph");
  }
  return *value;
}

void read_inputs(const json& module, const Graph& graph, Signature& signature) {
  const std::vector<std::string> names = input_names(module);
  const json& specs = module.at("signature").at("input_specs");
  if (specs.size() != graph.inputs.size()) {
    throw IoError("its signature does not fit its graph");
  }
  size_t next_name = 0;
  for (size_t i = 0; i < specs.size(); ++i) {
    const json& spec = specs.at(i);
    const auto add_state = [&](StateKind kind, const char* tag, const char* key) {
      signature.state.push_back({kind, spec.at(tag).at(key).get<std::string>(), value_at(graph.inputs, i)});
    };
    if (spec.contains("parameter")) {
      add_state(StateKind::Parameter, "parameter", "parameter_name");
    } else if (spec.contains("buffer")) {
      add_state(spec.at("buffer").at("persistent").get<bool>() ? StateKind::Buffer : StateKind::NonPersistentBuffer,
                "buffer", "buffer_name");
    } else if (spec.contains("tensor_constant")) {
      add_state(StateKind::Constant, "tensor_constant", "tensor_constant_name");
    } else if (!spec.contains("user_input") && !spec.contains("constant_input")) {
      throw ModelError(fmt::format("it has the input {}, which is no tensor", shorten(dump_json(spec))));
    } else if (const std::string& name = names.at(next_name++); graph.inputs[i]) {
      if (!spec.at("user_input").at("arg").contains("as_tensor")) {
        throw ModelError(fmt::format("its argument '{}' is a dynamic number; pass it as a tensor", shorten(name)));
      }
      const json& placeholder = spec.at("user_input").at("arg").at("as_tensor").at("name");
      signature.inputs.push_back({name, value_at(graph.inputs, i), placeholder.get<std::string>()});
    }
  }
}

/// Two dicts among the arguments may have the same key.
void disambiguate(std::vector<Signature::Input>& inputs) {
  std::map<std::string, int> counts;
  for (const Signature::Input& input : inputs) {
    ++counts[input.name];
  }
  for (Signature::Input& input : inputs) {
    input.name = counts[input.name] > 1 ? input.placeholder : input.name;
  }
}

/// Returns the values that `forward` returns, flattened.
std::vector<std::optional<ValueId>> read_updates(const json& module, const Graph& graph, Signature& signature) {
  std::map<std::string, ValueId> state;
  for (const Signature::State& each : signature.state) {
    state[each.name] = each.value;
  }
  std::vector<std::optional<ValueId>> returned;
  const json& specs = module.at("signature").at("output_specs");
  for (size_t i = 0; i < specs.size(); ++i) {
    const json& spec = specs.at(i);
    if (spec.contains("user_output")) {
      returned.push_back(graph.outputs.at(i));
    } else if (spec.contains("buffer_mutation") || spec.contains("parameter_mutation")) {
      const json& name = spec.front().at(spec.contains("buffer_mutation") ? "buffer_name" : "parameter_name");
      signature.updates.push_back({.target = state.at(name.get<std::string>()), .source = value_at(graph.outputs, i)});
    } else if (!spec.contains("user_input_mutation")) {
      throw ModelError(fmt::format("it has the output {}; export the forward pass alone", shorten(dump_json(spec))));
    }
  }
  return returned;
}

void read_outputs(const json& module, const std::vector<std::optional<ValueId>>& returned, Signature& signature) {
  const TreeSpec spec(module, "out_spec");
  const bool is_single = TreeSpec::is_leaf(spec.root());
  const std::vector<std::string> keys = is_single ? std::vector<std::string>(1) : spec.keys_of(spec.root());
  std::vector<std::string> leaves;
  for (size_t i = 0; i < keys.size(); ++i) {
    const json& item = is_single ? spec.root() : TreeSpec::children_of(spec.root()).at(i);
    if (TreeSpec::is_leaf(item) && returned.at(leaves.size())) {
      signature.outputs.push_back({keys[i], i, value_at(returned, leaves.size())});
    }
    spec.name_leaves(item, "", leaves);
  }
  if (signature.outputs.empty()) {
    throw ModelError("its forward returns no tensor; return one alone, or in a tuple or a dict that is not nested");
  }
}

}  // namespace

Signature read_signature(const json& module, const Graph& graph) {
  Signature signature;
  read_inputs(module, graph, signature);
  disambiguate(signature.inputs);
  read_outputs(module, read_updates(module, graph, signature), signature);
  return signature;
}

}  // namespace stoker::exported
