#include "nn/exported/find_layers.h"

#include <algorithm>
#include <set>

#include <stoker/nn/linear.h>

#include "nn/layers/unfilled_weights.h"

namespace stoker::exported {
namespace {

/// Describes how one node uses a weight.
struct WeightUse {
  enum class Kind : uint8_t { Other, Linear, TransposedLinear, Embedding };

  Kind kind = Kind::Other;
  /// This is the name of the tensor that is added, or "?" if it is computed.
  std::string bias{};
  int64_t padding_idx = -1;

  auto operator<=>(const WeightUse&) const = default;
};

using StateNames = std::map<ValueId, std::string>;

bool is_literal(const Node& node, std::string_view argument, int64_t wanted) {
  const c10::IValue literal = node.literal_of(argument);
  return literal.isScalar() && literal.toScalar().toDouble() == static_cast<double>(wanted);
}

WeightUse use_by(const Node& node, const StateNames& names) {
  using Kind = WeightUse::Kind;
  if (node.calls("aten::embedding")) {
    const bool is_plain = is_literal(node, "scale_grad_by_freq", 0) && is_literal(node, "sparse", 0) &&
                          node.literal_of("padding_idx").isInt();
    return is_plain ? WeightUse{.kind = Kind::Embedding, .padding_idx = node.literal_of("padding_idx").toInt()}
                    : WeightUse();
  }
  const bool is_linear = node.calls("aten::linear");
  if (!is_linear && (!is_literal(node, "alpha", 1) || !is_literal(node, "beta", 1))) {
    return {};
  }
  WeightUse use{.kind = is_linear ? Kind::Linear : Kind::TransposedLinear};
  if (const std::optional<ValueId> bias = node.value_of(is_linear ? "bias" : "self")) {
    use.bias = names.contains(*bias) ? names.at(*bias) : "?";
  }
  return use;
}

void collect_uses(const Program& program, std::map<std::string, std::set<WeightUse>>& uses) {
  StateNames names;
  for (const Signature::State& state : program.signature.state) {
    names[state.value] = state.name;
  }
  for_each_node(program.graph.nodes, [&](const Node& node) {
    const std::vector<ValueId> reads = node.reads();
    const std::optional<ValueId> weight = layer_weight_of(node);
    for (const ValueId value : reads) {
      if (names.contains(value)) {
        const bool is_weight_only = value == weight && std::ranges::count(reads, value) == 1;
        uses[names.at(value)].insert(is_weight_only ? use_by(node, names) : WeightUse());
      }
    }
  });
}

void adopt(const at::Tensor& parameter, const at::Tensor& loaded) {
  parameter.set_data(loaded.detach());
  parameter.set_requires_grad(loaded.requires_grad());
}

std::shared_ptr<torch::nn::Module> make_layer(const WeightUse& use, const at::Tensor& weight, const at::Tensor& bias) {
  const UnfilledWeightsScope unfilled;
  if (use.kind == WeightUse::Kind::Embedding) {
    const auto embedding = std::make_shared<EmbeddingImpl>(
        weight.size(0), weight.size(1),
        EmbeddingOptions{.padding_idx = use.padding_idx >= 0 ? std::optional(use.padding_idx) : std::nullopt});
    adopt(embedding->weight, weight);
    return embedding;
  }
  const bool is_transposed = use.kind == WeightUse::Kind::TransposedLinear;
  const auto linear =
      std::make_shared<LinearImpl>(weight.size(is_transposed ? 0 : 1), weight.size(is_transposed ? 1 : 0),
                                   LinearOptions{.bias = bias.defined(), .transposed = is_transposed});
  adopt(linear->weight, weight);
  if (bias.defined()) {
    adopt(linear->bias, bias);
  }
  return linear;
}

}  // namespace

std::string owner_of(const std::string& name) {
  const size_t dot = name.rfind('.');
  return dot == std::string::npos ? "" : name.substr(0, dot);
}

std::optional<ValueId> layer_weight_of(const Node& node) {
  if (node.name == "aten.addmm.default") {  // GPT-2's `Conv1D` calls this.
    return node.value_of("mat2");
  }
  return node.name == "aten.linear.default" || node.name == "aten.embedding.default" ? node.value_of("weight")
                                                                                     : std::nullopt;
}

std::map<std::string, std::shared_ptr<torch::nn::Module>> find_layers(const std::vector<Program*>& programs,
                                                                      const TensorDict& weights) {
  std::map<std::string, std::set<WeightUse>> uses;
  std::map<std::string, Signature::State::Kind> kinds;
  for (const Program* program : programs) {
    collect_uses(*program, uses);
    for (const Signature::State& state : program->signature.state) {
      kinds[state.name] = state.kind;
    }
  }
  std::map<const void*, int> num_names;
  for (const auto& [name, tensor] : weights) {
    ++num_names[tensor.unsafeGetTensorImpl()];
  }
  const auto is_own_parameter = [&](const std::string& name, int64_t dims) {
    const at::Tensor tensor = weights.find(name);
    return tensor.defined() && kinds.at(name) == Signature::State::Kind::Parameter && tensor.is_floating_point() &&
           tensor.dim() == dims && tensor.numel() > 0 && num_names[tensor.unsafeGetTensorImpl()] == 1;
  };

  std::map<std::string, std::shared_ptr<torch::nn::Module>> layers;
  for (const auto& [name, all_uses] : uses) {
    const WeightUse& use = *all_uses.begin();
    const std::string path = owner_of(name);
    if (!name.ends_with(".weight") || all_uses.size() > 1 || use.kind == WeightUse::Kind::Other ||
        !is_own_parameter(name, 2)) {
      continue;
    }
    // The names within the module are those from "path." up to "path/".
    const auto num_tensors = std::distance(kinds.lower_bound(path + "."), kinds.lower_bound(path + "/"));
    if (use.bias.empty() ? num_tensors == 1
                         : num_tensors == 2 && use.bias == path + ".bias" && is_own_parameter(use.bias, 1)) {
      layers[path] = make_layer(use, weights[name], weights.find(use.bias));
    }
  }
  return layers;
}

}  // namespace stoker::exported
