#include "nn/exported/fusion.h"

#include <algorithm>
#include <iterator>
#include <span>

#include <c10/util/SmallVector.h>

#include "kernels/activation.h"
#include "kernels/batch_norm.h"
#include "kernels/convolution.h"
#include "kernels/mlp.h"
#include "nn/exported/aliases.h"
#include "nn/exported/modes.h"

namespace stoker::exported {
namespace {

bool is_operator(const Node& node, std::string_view name) {
  return node.name == name && node.defines().size() == 1;
}

Activation activation_of(const Node& node) {
  if (node.calls("aten::relu") || node.calls("aten::relu_")) {
    return Activation::Relu;
  }
  if (node.calls("aten::tanh") || node.calls("aten::tanh_")) {
    return Activation::Tanh;
  }
  if (node.calls("aten::gelu") && node.literal_of("approximate").isString()) {
    return fused::gelu_named(node.literal_of("approximate").toStringView());
  }
  return node.calls("aten::silu") || node.calls("aten::silu_") ? Activation::Silu : Activation::None;
}

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : aliases_(graph), reads_(graph.num_values), is_computed_(graph.num_values) {
    for_each_node(graph.nodes, [&](const Node& node) {
      std::ranges::for_each(node.reads(), [&](ValueId value) { ++reads_[value]; });
      std::ranges::for_each(node.defines(), [&](ValueId value) { is_computed_[value] = node.op.has_value(); });
    });
    for (const std::optional<ValueId>& output : graph.outputs) {
      if (output) {
        ++reads_[*output];
      }
    }
  }

  void fuse(Nodes& nodes) const {
    count_batches_first(nodes);
    wrap_each(nodes, &Fuser::count_linear_layers);
    wrap_each(nodes, &Fuser::count_batch_norm);
    wrap_each(nodes, &Fuser::count_folded_convolution);
  }

 private:
  using Rest = std::span<const Node>;

  /// Batch norm's counter would stand between it and the convolution.
  static void count_batches_first(Nodes& nodes) {
    for (size_t i = 1; i < nodes.size(); ++i) {
      if (nodes[i - 1].calls("aten::conv2d") && is_batch_counter(nodes[i]) &&
          std::ranges::count(nodes[i].body.front().reads(), result_of(nodes[i - 1])) == 0) {
        std::swap(nodes[i - 1], nodes[i]);
      }
    }
  }

  void wrap_each(Nodes& nodes, size_t (Fuser::*count_first)(Rest) const) const {
    Nodes wrapped;
    for (std::span<Node> rest = nodes; !rest.empty();) {
      const std::span<Node> part = rest.first(std::max<size_t>((this->*count_first)(rest), 1));
      Nodes& target = part.size() > 1 ? wrapped.emplace_back(Node{.kind = Node::Kind::Fused}).body : wrapped;
      std::ranges::move(part, std::back_inserter(target));
      rest = rest.subspan(part.size());
    }
    nodes = std::move(wrapped);
  }

  static std::optional<ValueId> result_of(const Node& node) {
    const std::vector<ValueId> results = node.defines();
    return results.size() == 1 ? std::optional(results.front()) : std::nullopt;
  }

  /// Returns whether `reader` takes the result of `node` as that argument, and nothing else reads it.
  bool feeds_only(const Node& node, const Node& reader, std::string_view argument) const {
    const std::optional<ValueId> result = result_of(node);
    return result && reads_[*result] == 1 && result_of(reader) && reader.value_of(argument) == result;
  }

  Activation activation_at(Rest rest, size_t position) const {
    const bool follows = position < rest.size() && rest[position].reads().size() == 1 &&
                         feeds_only(rest[position - 1], rest[position], "self");
    return follows ? activation_of(rest[position]) : Activation::None;
  }

  size_t count_linear_layers(Rest rest) const {
    size_t count = 0;
    while (count < rest.size() && is_operator(rest[count], "aten.linear.default") &&
           (count == 0 || feeds_only(rest[count - 1], rest[count], "input"))) {
      count += activation_at(rest, count + 1) != Activation::None ? 2 : 1;
    }
    return count;
  }

  bool adds_residual(const Node& norm, const Node& sum) const {
    const bool is_in_place = is_operator(sum, "aten.add_.Tensor");
    const std::optional<ValueId> first = sum.value_of("self");
    const c10::IValue alpha = sum.literal_of("alpha");
    if (!(is_in_place || is_operator(sum, "aten.add.Tensor")) || !first || !sum.value_of("other") || !alpha.isInt() ||
        alpha.toInt() != 1) {
      return false;
    }
    // The kernel leaves the first summand as it was, so no one else may see it.
    const bool is_unseen = is_computed_[*first] && reads_[*first] == 1 && aliases_.base_of(*first) == *first;
    return (feeds_only(norm, sum, "self") || feeds_only(norm, sum, "other")) && (!is_in_place || is_unseen);
  }

  size_t count_batch_norm(Rest rest) const {
    if (!is_operator(rest.front(), "aten.batch_norm.default")) {
      return 0;
    }
    const size_t count = rest.size() > 1 && adds_residual(rest[0], rest[1]) ? 2 : 1;
    return count + (activation_at(rest, count) == Activation::Relu ? 1 : 0);
  }

  size_t count_folded_convolution(Rest rest) const {
    if (rest.size() < 2 || !is_operator(rest[0], "aten.conv2d.default")) {
      return 0;
    }
    const Node& norm = rest[1].kind == Node::Kind::Fused ? rest[1].body.front() : rest[1];
    return is_operator(norm, "aten.batch_norm.default") && feeds_only(rest[0], norm, "input") ? 2 : 0;
  }

  Aliases aliases_;
  std::vector<size_t> reads_;
  std::vector<bool> is_computed_;
};

at::Tensor tensor_in(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor() : at::Tensor();
}

std::optional<at::Tensor> run_linear_layers(const Nodes& nodes, ArgumentReader read) {
  c10::SmallVector<fused::MlpLayer, 8> layers;
  for (const Node& node : nodes) {
    if (node.calls("aten::linear")) {
      layers.push_back({tensor_in(read(node, "weight")), tensor_in(read(node, "bias"))});
    } else {
      layers.back().activation = activation_of(node);
    }
  }
  return fused::mlp_on_kernels(tensor_in(read(nodes.front(), "input")), layers);
}

/// The nodes are batch norm and those that it is fused with. The call's input is left undefined.
fused::BatchNormCall batch_norm_call(std::span<const Node> nodes, ArgumentReader read) {
  const Node& norm = nodes.front();
  fused::BatchNormCall call{.weight = tensor_in(read(norm, "weight")),
                            .bias = tensor_in(read(norm, "bias")),
                            .running_mean = tensor_in(read(norm, "running_mean")),
                            .running_variance = tensor_in(read(norm, "running_var")),
                            .uses_batch_statistics = read(norm, "training").toBool(),
                            .momentum = read(norm, "momentum").toDouble(),
                            .epsilon = read(norm, "eps").toDouble(),
                            .has_relu = activation_of(nodes.back()) == Activation::Relu};
  if (nodes.size() > (call.has_relu ? 2 : 1)) {
    call.residual = tensor_in(read(nodes[1], nodes[1].value_of("self") == norm.defines().front() ? "other" : "self"));
  }
  return call;
}

std::optional<at::Tensor> run_folded_convolution(const Node& node, const Node& after, ArgumentReader read) {
  const at::DimVector stride = read(node, "stride").toDimVector();
  const at::DimVector padding = read(node, "padding").toDimVector();
  const at::DimVector dilation = read(node, "dilation").toDimVector();
  return fused::folded_convolution_on_kernels(
      {tensor_in(read(node, "input")), tensor_in(read(node, "weight")), tensor_in(read(node, "bias")), stride, padding,
       dilation, read(node, "groups").toInt()},
      batch_norm_call(after.kind == Node::Kind::Fused ? std::span(after.body) : std::span(&after, 1), read));
}

void fuse_within(Nodes& nodes, const Fuser& fuser) {
  for (Node& node : nodes) {
    fuse_within(node.body, fuser);
    fuse_within(node.other_body, fuser);
  }
  fuser.fuse(nodes);
}

}  // namespace

void fuse_operators(Graph& graph) {
  fuse_within(graph.nodes, Fuser(graph));
}

std::optional<at::Tensor> run_on_kernels(const Nodes& nodes, ArgumentReader read) {
  const Node& first = nodes.front();
  if (first.calls("aten::linear")) {
    return run_linear_layers(nodes, read);
  }
  if (first.calls("aten::conv2d")) {
    return run_folded_convolution(first, nodes.back(), read);
  }
  fused::BatchNormCall call = batch_norm_call(nodes, read);
  call.input = tensor_in(read(first, "input"));
  return fused::batch_norm_on_kernels(call);
}

}  // namespace stoker::exported
