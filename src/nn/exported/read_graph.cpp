#include "nn/exported/read_graph.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "nn/exported/read_argument.h"

namespace stoker::exported {
namespace {

using nlohmann::json;

constexpr std::string_view kOperatorPrefix = "torch.ops.";
constexpr size_t kMaxCallDepth = 200;

/// These would let an archive reach beyond its own tensors.
bool is_forbidden(const std::string& name) {
  static const std::set<std::string> forbidden = {"aten::from_file",      "aten::_print",
                                                  "aten::set_data",       "aten::_backward",
                                                  "aten::_reshape_alias", "aten::_reshape_alias_copy"};
  return forbidden.contains(name) || name.starts_with("c10d") || name.starts_with("_c10d") ||
         name.starts_with("inductor::");
}

/// Takes a name such as "aten.add.Tensor".
c10::OperatorHandle find_operator(const std::string& name) {
  const std::vector<std::string> parts = split(name, ".");
  if (parts.size() != 3) {
    throw ModelError(name.starts_with("higher_order.") ? "of the control-flow operators, only torch.cond runs"
                                                       : "it is not an operator of LibTorch");
  }
  const c10::OperatorName wanted(parts[0] + "::" + parts[1], parts[2] == "default" ? "" : parts[2]);
  if (is_forbidden(wanted.name)) {
    throw ModelError("an exported model may not use it");
  }
  const std::optional<c10::OperatorHandle> op = c10::Dispatcher::singleton().findSchema(wanted);
  if (!op) {
    throw ModelError(parts[0] == "aten" ? "this LibTorch lacks it; export with the same version of PyTorch"
                                        : "it is a custom operator; link the C++ library that registers it");
  }
  return *op;
}

class GraphReader {
 public:
  Graph read(const json& graph) {
    ValueNames names;
    Graph result;
    for (const json& input : graph.at("inputs")) {
      const json* name = name_in(input);
      result.inputs.push_back(name != nullptr ? std::optional(define(*name, names)) : std::nullopt);
    }
    read_nodes(graph, names, result.nodes);
    if (!refusals_.empty()) {
      refuse();
    }
    for (const json& output : graph.at("outputs")) {
      result.outputs.push_back(name_in(output) != nullptr ? std::optional(read_argument(output, names).value)
                                                          : std::nullopt);
    }
    result.num_values = num_values_;
    return result;
  }

 private:
  struct Refusal {
    std::string first;
    int64_t count = 0;
  };

  [[noreturn]] void refuse() const {
    constexpr size_t kMostListed = 20;
    std::vector<std::string> lines;
    lines.reserve(refusals_.size());
    for (const auto& [name, refusal] : refusals_) {
      lines.push_back(refusal.count > 1 ? fmt::format("{} ({} calls)", refusal.first, refusal.count) : refusal.first);
    }
    lines.resize(std::min(lines.size(), kMostListed));
    throw ModelError(fmt::format("it has operators that cannot run:\n  {}", fmt::join(lines, "\n  ")));
  }

  ValueId define(const json& name, ValueNames& names) { return names[name.get<std::string>()] = num_values_++; }

  void read_nodes(const json& graph, ValueNames& names, Nodes& nodes) {
    for (const json& serialized : graph.at("nodes")) {
      Node node{.name = serialized.at("target").get<std::string>(), .call = read_call(serialized.at("metadata"))};
      node.name.erase(0, node.name.starts_with(kOperatorPrefix) ? kOperatorPrefix.size() : 0);
      if (node.name == "aten._assert_tensor_metadata.default") {  // It names the dtype and the device of the export.
        continue;
      }
      try {
        read_node(serialized, names, node);
        nodes.push_back(std::move(node));
      } catch (const ModelError& error) {
        Refusal& refusal =
            refusals_.try_emplace(node.name, Refusal{node.describe() + ": " + error.what()}).first->second;
        ++refusal.count;
        read_results(serialized, names);
      }
    }
  }

  void read_node(const json& serialized, ValueNames& names, Node& node) {
    if (node.name == "higher_order.wrap_with_set_grad_enabled") {
      node.kind = Node::Kind::GradMode;
      read_scope(serialized, {c10::BoolType::get()}, names, node);
    } else if (node.name == "higher_order.wrap_with_autocast") {
      node.kind = Node::Kind::Autocast;
      read_scope(serialized,
                 {c10::StringType::get(), c10::OptionalType::create(c10::ScalarTypeType::get()), c10::BoolType::get(),
                  c10::AnyType::get()},
                 names, node);
    } else if (node.name == "higher_order.cond") {
      read_condition(serialized, names, node);
    } else if (const ScalarOperator* scalar = find_scalar_operator(node.name)) {
      read_scalar_call(*scalar, serialized, names, node);
    } else {
      read_operator_call(find_operator(node.name), serialized, names, node);
    }
  }

  void read_operator_call(const c10::OperatorHandle& op, const json& serialized, ValueNames& names, Node& node) {
    std::map<std::string, const json*> given;
    for (const json& input : serialized.at("inputs")) {
      given[input.at("name").get<std::string>()] = &input.at("arg");
    }
    for (const c10::Argument& wanted : op.schema().arguments()) {
      const std::optional<c10::IValue>& fallback = wanted.default_value();
      if (const auto found = given.extract(wanted.name())) {
        node.arguments.push_back(
            read_argument(*found.mapped(), names, wanted.real_type(), static_cast<size_t>(wanted.N().value_or(1))));
      } else if (fallback) {
        node.arguments.push_back({.literal = *fallback});
      } else {
        throw ModelError(fmt::format("it is not given the argument '{}'", wanted.name()));
      }
    }
    if (!given.empty()) {
      throw ModelError(fmt::format("in this LibTorch it has no argument '{}'; export with the same version of PyTorch",
                                   shorten(given.begin()->first)));
    }
    node.op = op;
    node.results = read_results(serialized, names);
    if (node.results.size() > op.schema().returns().size() && !node.defines().empty()) {
      throw ModelError(fmt::format("it has {} results, and not {}", op.schema().returns().size(), node.results.size()));
    }
    node.results.resize(op.schema().returns().size());
  }

  void read_scalar_call(const ScalarOperator& scalar, const json& serialized, ValueNames& names, Node& node) {
    node.kind = Node::Kind::Scalar;
    node.scalar = &scalar;
    for (const json& input : serialized.at("inputs")) {
      node.arguments.push_back(read_argument(input.at("arg"), names, c10::FloatType::get()));
    }
    node.results = read_results(serialized, names);
    if (node.arguments.size() != scalar.num_operands || node.results.size() != 1) {
      throw ModelError(fmt::format("it takes {} numbers, and gives one", scalar.num_operands));
    }
    if (const json& result = serialized.at("outputs").at(0); !result.contains("as_sym_int")) {
      node.scalar_type = result.contains("as_sym_bool") ? c10::TypeKind::BoolType : c10::TypeKind::FloatType;
    }
  }

  /// The inputs are the scope's settings, its graph, and that graph's inputs.
  void read_scope(const json& serialized, const std::vector<c10::TypePtr>& settings, ValueNames& names, Node& node) {
    const json& inputs = serialized.at("inputs");
    for (const c10::TypePtr& type : settings) {
      node.arguments.push_back(read_argument(inputs.at(node.arguments.size()).at("arg"), names, type));
    }
    std::vector<Argument> operands;
    for (size_t i = settings.size() + 1; i < inputs.size(); ++i) {
      operands.push_back(read_argument(inputs.at(i).at("arg"), names));
    }
    node.body = read_body(inputs.at(settings.size()), operands, read_results(serialized, names));
  }

  /// The inputs are the predicate, the graphs of both branches, and their operands.
  void read_condition(const json& serialized, ValueNames& names, Node& node) {
    const json& inputs = serialized.at("inputs");
    node.kind = Node::Kind::Condition;
    node.arguments = {read_argument(inputs.at(0).at("arg"), names)};
    const Argument operands = read_argument(inputs.at(3).at("arg"), names, c10::ListType::create(c10::AnyType::get()));
    const std::vector<Result> results = read_results(serialized, names);
    node.body = read_body(inputs.at(1), operands.items, results);
    node.other_body = read_body(inputs.at(2), operands.items, results);
  }

  /// Returns the nodes of an inner graph, which read the operands and define the results themselves.
  Nodes read_body(const json& input, const std::vector<Argument>& operands, const std::vector<Result>& results) {
    const json& graph = input.at("arg").at("as_graph").at("graph");
    ValueNames names;
    Nodes body;
    for (size_t i = 0; i < operands.size(); ++i) {
      const json* name = name_in(graph.at("inputs").at(i));
      if (name != nullptr && operands[i].kind == Argument::Kind::Value) {
        names[name->get<std::string>()] = operands[i].value;
      } else if (name != nullptr) {
        body.push_back(assignment(define(*name, names), operands[i]));
      }
    }
    read_nodes(graph, names, body);
    for (size_t position = 0; const Result& result : results) {
      for (size_t i = 0; i < result.values.size(); ++i) {
        body.push_back(assignment(result.values[i], read_argument(graph.at("outputs").at(position + i), names)));
      }
      position += std::max<size_t>(result.values.size(), 1);
    }
    return body;
  }

  std::vector<Result> read_results(const json& serialized, ValueNames& names) {
    std::vector<Result> results;
    for (const json& output : serialized.at("outputs")) {
      Result& result = results.emplace_back(Result{.is_list = output.contains("as_tensors")});
      if (result.is_list) {
        for (const json& tensor : output.at("as_tensors")) {
          result.values.push_back(define(tensor.at("name"), names));
        }
      } else if (const json* name = name_in(output)) {
        result.values.push_back(define(*name, names));
      }
    }
    return results;
  }

  /// The stack has "key,path,class" for each call, from the outermost. A node that has none, such as one that reads a
  /// size, counts as part of the call before it.
  std::shared_ptr<const ModuleCall> read_call(const json& metadata) {
    const std::string stack = metadata.value("nn_module_stack", "");
    if (stack.empty() || stack.starts_with("_empty_nn_module_stack")) {
      return latest_call_;
    }
    const std::vector<std::string> entries = split(stack, ";");
    if (entries.size() > kMaxCallDepth) {
      throw IoError(fmt::format("its modules are nested more than {} deep", kMaxCallDepth));
    }
    latest_call_ = nullptr;
    for (const std::string& entry : entries) {
      std::shared_ptr<const ModuleCall>& call = calls_[{latest_call_.get(), entry}];
      if (!call) {
        const std::string path_and_class = entry.substr(entry.find(',') + 1);
        call = std::make_shared<ModuleCall>(ModuleCall{.path = path_and_class.substr(0, path_and_class.find(',')),
                                                       .class_name = entry.substr(entry.find_last_of(".,") + 1),
                                                       .caller = latest_call_});
      }
      latest_call_ = call;
    }
    return latest_call_;
  }

  size_t num_values_ = 0;
  std::map<std::pair<const ModuleCall*, std::string>, std::shared_ptr<const ModuleCall>> calls_;
  std::shared_ptr<const ModuleCall> latest_call_;
  std::map<std::string, Refusal> refusals_;
};

}  // namespace

Graph read_graph(const json& graph) {
  return GraphReader().read(graph);
}

}  // namespace stoker::exported
