#include "nn/exported/modes.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <span>

#include "core/messages/text.h"

namespace stoker::exported {
namespace {

/// Says which argument holds an operator's mode, and what it is in evaluation.
struct ModeArgument {
  size_t position;
  c10::IValue in_evaluation;
  bool is_training;
};

bool is_zero(const c10::IValue& literal) {
  return literal.isDouble() && literal.toDouble() == 0;
}

/// Returns nothing if the node computes the same in both modes.
std::optional<ModeArgument> mode_argument(const Node& node) {
  if (const std::optional<size_t> position = node.position_of("dropout_p")) {
    return is_zero(node.literal_of("dropout_p")) ? std::nullopt : std::optional(ModeArgument{*position, 0.0, true});
  }
  // A norm without running statistics uses the batch's in evaluation too.
  const bool is_norm = node.position_of("eps").has_value();
  if ((is_norm && !node.value_of("running_mean")) || is_zero(node.literal_of("p"))) {
    return std::nullopt;
  }
  for (const char* name : {"train", "training", "use_input_stats"}) {
    if (const std::optional<size_t> position = node.position_of(name); position && node.literal_of(name).isBool()) {
      return ModeArgument{*position, false, node.literal_of(name).toBool()};
    }
  }
  return std::nullopt;
}

bool is_stochastic_depth(const ModuleCall* call) {
  const std::string name = call != nullptr ? to_lower(call->class_name) : "";
  return name.ends_with("droppath") || name.ends_with("stochasticdepth");
}

bool counts_batches(const Node& node) {
  return (node.calls("aten::add_") || node.calls("aten::add")) && node.call &&
         node.call->class_name.find("BatchNorm") != std::string::npos && node.literal_of("other").isTensor() &&
         node.literal_of("other").toTensor().scalar_type() == at::kLong;
}

/// Returns the first tensor that the nodes take from outside.
std::optional<ValueId> input_of(std::span<const Node> nodes) {
  std::set<ValueId> own;
  for (const Node& node : nodes) {
    for (const Argument& argument : node.arguments) {
      if (argument.kind == Argument::Kind::Value && argument.type == c10::TypeKind::TensorType &&
          !own.contains(argument.value)) {
        return argument.value;
      }
    }
    std::ranges::copy(node.defines(), std::inserter(own, own.end()));
  }
  return std::nullopt;
}

/// Returns how many of the first nodes do something that evaluation leaves out, so that their input is their result.
size_t count_training_only(std::span<const Node> nodes) {
  const Node& first = nodes.front();
  if (counts_batches(first)) {
    return 1;
  }
  size_t count = 0;
  while (is_stochastic_depth(first.call.get()) && count < nodes.size() && nodes[count].call == first.call) {
    ++count;
  }
  while (count > 0 && !nodes[count - 1].calls("aten::mul")) {  // The last step applies the mask.
    --count;
  }
  return count;
}

void wrap_training_only(Nodes& nodes) {
  Nodes wrapped;
  for (std::span<Node> rest = nodes; !rest.empty();) {
    const std::span<Node> part = rest.first(std::max<size_t>(count_training_only(rest), 1));
    const std::optional<ValueId> input = count_training_only(part) > 0 ? input_of(part) : std::nullopt;
    Nodes* target = &wrapped;
    if (const std::vector<ValueId> results = part.back().defines(); input && results.size() == 1) {
      wrapped.push_back({.kind = Node::Kind::TrainingOnly,
                         .other_body = {assignment(results.front(), value_argument(*input))},
                         .call = part.front().call});
      target = &wrapped.back().body;
    }
    std::ranges::move(part, std::back_inserter(*target));
    rest = rest.subspan(part.size());
  }
  nodes = std::move(wrapped);
}

std::string first_random_node(const Nodes& nodes) {
  for (const Node& node : nodes) {
    const bool has_mode = node.position_of("train") || node.position_of("training") || node.position_of("dropout_p");
    if (node.op && !has_mode && node.op->hasTag(at::Tag::nondeterministic_seeded)) {
      return node.describe();
    }
    if (std::string inner = first_random_node(node.kind == Node::Kind::TrainingOnly ? node.other_body : node.body);
        !inner.empty()) {
      return inner;
    }
  }
  return "";
}

}  // namespace

void add_evaluation_mode(Graph& graph) {
  wrap_training_only(graph.nodes);
  for_each_node(graph.nodes, [](Node& node) {
    if (const std::optional<ModeArgument> mode = mode_argument(node); mode && mode->is_training) {
      node.evaluation_arguments = node.arguments;
      node.evaluation_arguments[mode->position] = {.literal = mode->in_evaluation};
    }
  });
}

std::string find_fixed_evaluation(const Graph& graph) {
  std::string first;
  bool has_training = false;
  for_each_node(graph.nodes, [&](const Node& node) {
    const std::optional<ModeArgument> mode = mode_argument(node);
    has_training = has_training || (mode && mode->is_training);
    // This is the form that batch norm has in a decomposed graph.
    const bool shows_mode =
        (mode && !is_zero(node.literal_of("dropout"))) || node.calls("aten::_native_batch_norm_legit_no_training");
    if (shows_mode && first.empty()) {
      first = node.describe();
    }
  });
  return has_training ? "" : first;
}

std::string find_random_evaluation(const Graph& graph) {
  return first_random_node(graph.nodes);
}

bool is_batch_counter(const Node& node) {
  return node.kind == Node::Kind::TrainingOnly && counts_batches(node.body.front());
}

}  // namespace stoker::exported
