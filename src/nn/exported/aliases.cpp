#include "nn/exported/aliases.h"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace stoker::exported {
namespace {

/// These may return their input's memory, and their schemas do not say so.
bool is_undeclared_view(const Node& node) {
  return node.calls("aten::dropout") || node.calls("aten::type_as") || node.calls("aten::data");
}

/// Returns the value that the node's results may be views of.
std::optional<ValueId> viewed_by(const Node& node) {
  const auto has_alias = [](const c10::Argument& argument) { return argument.alias_info() != nullptr; };
  size_t position = 0;
  if (node.op && std::ranges::any_of(node.op->schema().returns(), has_alias)) {
    const std::vector<c10::Argument>& declared = node.op->schema().arguments();
    position = static_cast<size_t>(std::ranges::find_if(declared, has_alias) - declared.begin());
  } else if (node.kind != Node::Kind::Assign && !is_undeclared_view(node)) {
    return std::nullopt;
  }
  const bool is_value = position < node.arguments.size() && node.arguments[position].kind == Argument::Kind::Value;
  return is_value ? std::optional(node.arguments[position].value) : std::nullopt;
}

}  // namespace

std::vector<ValueId> values_written_by(const Node& node) {
  std::vector<ValueId> values;
  for (size_t i = 0; node.op && i < node.arguments.size(); ++i) {
    const c10::Argument& declared = node.op->schema().arguments()[i];
    // Batch norm's schema does not say that it changes its statistics.
    if ((declared.alias_info() != nullptr && declared.alias_info()->isWrite()) ||
        declared.name().starts_with("running_")) {
      std::ranges::copy(values_in(node.arguments[i]), std::back_inserter(values));
    }
  }
  return values;
}

Aliases::Aliases(const Graph& graph) : bases_(graph.num_values), written_until_(graph.num_values) {
  std::iota(bases_.begin(), bases_.end(), ValueId{0});
  size_t position = 0;
  for_each_node(graph.nodes, [&](const Node& node) {
    ++position;
    if (const std::optional<ValueId> viewed = viewed_by(node)) {
      for (const ValueId value : node.defines()) {
        bases_[value] = base_of(*viewed);
      }
    }
    for (const ValueId value : values_written_by(node)) {
      written_until_[base_of(value)] = position;
    }
  });
}

}  // namespace stoker::exported
