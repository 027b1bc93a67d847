#include <algorithm>
#include <map>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>
#include <stoker/nn/structure.h>

#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "core/messages/suggest.h"
#include "core/tensors/prefixed_tensors.h"
#include "io/files/file.h"
#include "io/weights.h"
#include "nn/dense_weights.h"
#include "nn/layers/layer.h"
#include "nn/layers/layer_classes.h"
#include "runtime/scopes.h"

namespace stoker {
namespace {

using detail::Layer;

constexpr int64_t kStructureVersion = 1;
constexpr const char* kQuantized = "quantized";

std::string obstacle_to_dense_form(const std::vector<Layer>& layers) {
  for (const Layer& layer : layers) {
    if (layer.parts().adapters.bottleneck) {
      return fmt::format("'{}' has a bottleneck adapter, which is not linear", layer.name());
    }
    if (std::string obstacle = layer.obstacle_to_merging_lora(); !obstacle.empty()) {
      return obstacle;
    }
  }
  return "";
}

void remove_adapters(const Layer& layer) {
  Layer::Parts parts = layer.parts();
  parts.adapters = {};
  layer.set_parts(parts);
}

void apply_layer_entry(const Layer& layer, const nlohmann::json& entry) {
  const std::vector<std::string> known = {"svd_rank", kQuantized, detail::kLora, detail::kLookupLora,
                                          detail::kBottleneck};
  for (const auto& item : entry.items()) {
    if (std::ranges::count(known, item.key()) == 0) {
      throw ArgumentError(unknown_name_message("part of a layer", item.key(), known));
    }
    if (item.key() != "svd_rank" && item.key() != kQuantized) {
      layer.set_adapter(detail::AdapterSpec::from_json(item.key(), JsonObject::from_json(item.value())));
    }
  }
  layer.set_rank(entry.contains("svd_rank") ? std::optional(read_member<int64_t>(entry, "svd_rank")) : std::nullopt);
  layer.set_quantization(entry.contains(kQuantized) && read_member<bool>(entry, kQuantized));
}

std::optional<int64_t> rows_of(const at::Tensor& matrix) {
  return matrix.defined() && matrix.dim() == 2 ? std::optional(matrix.size(0)) : std::nullopt;
}

/// An adapter that already fits is kept, with its dropout. A layer that the weights do not mention is unchanged.
void fit_to_weights(const Layer& layer, const TensorDict& weights) {
  const auto saved = [&](const std::string& part) { return weights.find(child_name(layer.name(), part)); };
  const bool has_base = layer.take_rank_from(weights);
  Layer::Parts parts = layer.parts();
  for (std::shared_ptr<detail::Adapter>* slot : {&parts.adapters.lora, &parts.adapters.bottleneck}) {
    if (*slot && has_base && !saved((*slot)->part_name() + ".down").defined()) {
      *slot = nullptr;
    }
  }
  layer.set_parts(parts);
  for (const std::string name : {detail::kLora, detail::kLookupLora, detail::kBottleneck}) {
    const std::optional<int64_t> rank = rows_of(saved(name + ".down"));
    const auto fits = [&](const auto& each) { return each->part_name() == name && each->down.size(0) == rank; };
    if (rank && std::ranges::none_of(layer.adapters(), fits)) {
      layer.set_adapter({.name = name, .rank = *rank});
    }
  }
}

}  // namespace

std::optional<int64_t> svd_rank(const torch::nn::Module& module) {
  std::optional<int64_t> largest;
  for (const Layer& layer : Layer::all_of(module)) {
    largest = std::max(largest, layer.svd_rank());
  }
  return largest;
}

bool has_dense_form(const torch::nn::Module& module) {
  return obstacle_to_dense_form(Layer::all_of(module)).empty();
}

DeferredTensors dense_weights(const torch::nn::Module& module) {
  const std::vector<Layer> layers = Layer::all_of(module);
  if (const std::string obstacle = obstacle_to_dense_form(layers); !obstacle.empty()) {
    throw ModelError(fmt::format("the model has no dense form: {}; save it with its adapters", obstacle));
  }
  TensorDict outlines = state_dict(*detail::model_view(module));
  std::map<std::string, Layer> changed;
  for (const Layer& layer : layers) {
    if (!layer.parts().adapters.lora && !layer.svd_rank() && !layer.is_quantized()) {
      continue;
    }
    for (const char* part :
         {detail::kSvdDown, detail::kSvdUp, detail::kWeightScale, "lora.down", "lora.up", "lora.alpha"}) {
      outlines.erase(child_name(layer.name(), part));
    }
    const at::Tensor outline =
        tensor_outline({layer.outputs(), layer.inputs()}, layer.working_options().dtype().toScalarType());
    outlines.set(child_name(layer.name(), "weight"), layer.is_transposed() ? outline.t() : outline);
    changed.emplace(child_name(layer.name(), "weight"), layer);
  }
  return {std::move(outlines), [changed = std::move(changed)](const std::string& name) {
            const Layer& layer = changed.at(name);
            const std::shared_ptr<detail::Adapter> lora = layer.parts().adapters.lora;
            return layer.as_weight(lora ? layer.matrix() + lora->weight_change() : layer.matrix());
          }};
}

TensorDict dense_state_dict(const torch::nn::Module& module) {
  const DeferredTensors weights = dense_weights(module);
  TensorDict tensors;
  for (const std::string& name : weights.outlines.names()) {
    tensors.set(name, weights[name]);
  }
  return tensors;
}

JsonObject describe_structure(const torch::nn::Module& module) {
  nlohmann::json layers = nlohmann::json::object();
  for (const Layer& layer : Layer::all_of(module)) {
    if (const std::optional<int64_t> rank = layer.svd_rank()) {
      layers[layer.name()]["svd_rank"] = *rank;
    }
    if (layer.is_quantized()) {
      layers[layer.name()][kQuantized] = true;
    }
    for (const std::shared_ptr<detail::Adapter>& adapter : layer.adapters()) {
      layers[layer.name()][adapter->part_name()] = adapter->spec().to_json().json();
    }
  }
  return layers.empty() ? JsonObject() : JsonObject::from_json({{"version", kStructureVersion}, {"layers", layers}});
}

void apply_structure(torch::nn::Module& module, const JsonObject& structure) {
  if (const auto version = structure.empty() ? 0 : structure.get<int64_t>("version"); version > kStructureVersion) {
    throw NewerFormatError(fmt::format("the model's structure has version {}, and this Stoker reads up to {}; upgrade",
                                       version, kStructureVersion));
  }
  const AutogradScope autograd;
  const JsonObject entries = structure.empty() ? structure : read_member<JsonObject>(structure.json(), "layers");
  const std::vector<Layer> layers = Layer::all_of(module);
  detail::LayerRollback rollback(layers);
  for (const Layer& layer : layers) {
    remove_adapters(layer);
    if (!entries.contains(layer.name())) {
      layer.set_rank(std::nullopt);
      layer.set_quantization(false);
    }
  }
  for (const auto& item : entries.json().items()) {
    try {
      apply_layer_entry(detail::layer_named(layers, item.key()), item.value());
    } catch (const Error&) {
      rethrow_as<ModelError>(fmt::format("giving '{}' its saved structure", item.key()));
    }
  }
  rollback.keep();
}

LoadReport load_adapted_weights(torch::nn::Module& module, const std::filesystem::path& path,
                                const LoadOptions& options) {
  const std::filesystem::path file = is_folder(path) ? path / detail::kWeightsFile : path;
  const TensorDict weights = read_weights_file(file, options.prefix);
  const AutogradScope autograd;
  const std::vector<Layer> layers = Layer::all_of(module);
  detail::LayerRollback rollback(layers);
  try {
    const TensorDict by_own_name = those_under(options.prefix, weights);
    for (const Layer& layer : layers) {
      fit_to_weights(layer, by_own_name);
    }
    LoadReport report = load_state_dict(*detail::model_view(module), weights, options);
    if (!options.dry_run) {
      rollback.keep();
    }
    return report;
  } catch (const Error&) {
    rethrow_as<ModelError>(fmt::format("loading '{}'", to_utf8(file)));
  }
}

}  // namespace stoker
