#include "nn/exported/blocks.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <span>

#include "nn/exported/aliases.h"
#include "nn/exported/modes.h"

namespace stoker::exported {
namespace {

using CallSizes = std::map<const ModuleCall*, size_t>;

bool is_numbered(const ModuleCall& call) {
  const std::string last = call.path.substr(call.path.rfind('.') + 1);
  return !last.empty() && last.find_first_not_of("0123456789") == std::string::npos;
}

/// Returns the outermost numbered module around the node. One that is most of the model is passed over for any within
/// it, since recomputing it at once would save little.
const ModuleCall* block_call(const Node& node, const CallSizes& sizes, size_t num_nodes) {
  const ModuleCall* chosen = nullptr;
  for (const ModuleCall* call = node.call.get(); call != nullptr; call = call->caller.get()) {
    const size_t size = sizes.at(call);
    if (is_numbered(*call) && size > 1 && (chosen == nullptr || 2 * size <= num_nodes)) {
      chosen = call;
    }
  }
  return chosen;
}

class BlockMaker {
 public:
  BlockMaker(const Graph& graph, const std::set<ValueId>& buffers)
      : aliases_(graph), buffers_(&buffers), read_until_(graph.num_values) {
    size_t position = 0;
    for_each_node(graph.nodes, [&](const Node& node) {
      ++position;
      for (const ValueId value : node.reads()) {
        read_until_[value] = position;
      }
    });
    for (const std::optional<ValueId>& output : graph.outputs) {
      if (output) {
        read_until_[*output] = position + 1;
      }
    }
  }

  /// Must be given all of the graph's nodes in turn. Returns a block that lacks only its body, or nothing if changes in
  /// place would make a second run of these nodes differ.
  std::optional<Node> describe_next(std::span<const Node> nodes) {
    const size_t begin = position_;
    std::set<ValueId> inputs;
    std::set<ValueId> defined;
    for_each_node(nodes, [&](const Node& node) {
      ++position_;
      std::ranges::copy_if(node.reads(), std::inserter(inputs, inputs.end()),
                           [&](ValueId value) { return !defined.contains(value); });
      std::ranges::copy(node.defines(), std::inserter(defined, defined.end()));
    });
    Node block{.kind = Node::Kind::Block};
    for (const ValueId input : inputs) {
      const bool changes = aliases_.is_written_from(input, begin);
      if (changes && !buffers_->contains(input)) {
        return std::nullopt;
      }
      (changes ? block.block_buffers : block.block_inputs).push_back(input);
    }
    std::set<ValueId> changing_bases;
    for (const ValueId value : defined) {
      if (read_until_[value] <= position_) {
        continue;
      }
      block.block_outputs.push_back(value);
      // Autograd would not know that two outputs share memory.
      if (aliases_.is_written_from(value, position_) && !changing_bases.insert(aliases_.base_of(value)).second) {
        return std::nullopt;
      }
    }
    return block;
  }

 private:
  Aliases aliases_;
  const std::set<ValueId>* buffers_;
  std::vector<size_t> read_until_;
  size_t position_ = 0;
};

}  // namespace

void gather_blocks(Graph& graph, const std::set<ValueId>& buffers) {
  CallSizes sizes;
  for (const Node& node : graph.nodes) {
    for (const ModuleCall* call = node.call.get(); call != nullptr; call = call->caller.get()) {
      sizes[call] += is_batch_counter(node) ? 0 : 1;  // Recomputing a batch norm alone would save nothing.
    }
  }
  const auto call_of = [&](const Node& node) { return block_call(node, sizes, graph.nodes.size()); };
  BlockMaker maker(graph, buffers);
  Nodes gathered;
  for (std::span<Node> rest = graph.nodes; !rest.empty();) {
    const ModuleCall* call = call_of(rest.front());
    const std::span<Node> part(rest.begin(),
                               std::ranges::find_if(rest, [&](const Node& node) { return call_of(node) != call; }));
    Nodes* target = &gathered;
    if (std::optional<Node> block = maker.describe_next(part); block && call != nullptr && part.size() > 1) {
      target = &gathered.emplace_back(*std::move(block)).body;
    }
    std::ranges::move(part, std::back_inserter(*target));
    rest = rest.subspan(part.size());
  }
  graph.nodes = std::move(gathered);
}

}  // namespace stoker::exported
