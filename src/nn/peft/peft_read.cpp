#include <span>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>

#include "io/files/file.h"
#include "nn/layers/layer_classes.h"
#include "nn/layers/shared_embedding.h"
#include "nn/peft/adapter_set.h"
#include "nn/peft/patterns.h"
#include "nn/peft/peft_config.h"

namespace stoker::detail {
namespace {

/// Returns the weights under the names that the model has without peft's wrappers.
TensorDict read_peft_weights(const std::filesystem::path& folder) {
  if (!path_exists(folder / kPeftWeights) && path_exists(folder / "adapter_model.bin")) {
    throw IoError("adapter_model.bin is a pickle; save the adapter again with safe_serialization=True");
  }
  TensorDict tensors;
  for (const auto& [key, tensor] : load_safetensors(folder / kPeftWeights).tensors) {
    std::string name = key.substr(key.starts_with(kPeftPrefix) ? kPeftPrefix.size() : 0);
    constexpr std::string_view kWrapper = ".base_layer";
    if (const size_t place = name.rfind(kWrapper); place != std::string::npos) {
      name.erase(place, kWrapper.size());
    }
    tensors.set(name, tensor);
  }
  return tensors;
}

at::Tensor take_tensor(TensorDict& tensors, const std::string& name) {
  const at::Tensor tensor = tensors.find(name);
  tensors.erase(name);
  return tensor;
}

struct LoraMatrices {
  at::Tensor down;
  at::Tensor up;
};

/// Both matrices are undefined if the layer has no LoRA.
LoraMatrices take_lora(TensorDict& tensors, const std::string& layer, bool of_embedding) {
  LoraMatrices lora{take_tensor(tensors, child_name(layer, of_embedding ? "lora_embedding_A" : "lora_A.weight")),
                    take_tensor(tensors, child_name(layer, of_embedding ? "lora_embedding_B" : "lora_B.weight"))};
  const auto is_matrix = [](const at::Tensor& tensor) { return tensor.defined() && tensor.dim() == 2; };
  if ((lora.down.defined() || lora.up.defined()) && !(is_matrix(lora.down) && is_matrix(lora.up))) {
    throw IoError(fmt::format("the LoRA of '{}' is not a pair of matrices, A and B", layer));
  }
  return lora;
}

bool are_same_values(const at::Tensor& a, const at::Tensor& b) {
  return a.defined() && b.defined() && a.equal(b.to(a.options()));
}

[[noreturn]] void fail_as_untied(const Layer& layer, std::string_view what) {
  throw ModelError(fmt::format("'{}' and '{}' are one tied weight in this model, but the adapter {}", layer.name(),
                               layer.tied_output(), what));
}

/// If other modules do an embedding's lookups in Python, this moves their common tensors to the embedding's own name.
/// Returns the name that peft's configuration uses for the embedding.
std::string merge_lookups(TensorDict& tensors, const Layer& layer, const PeftConfig& config) {
  const std::vector<std::string> names = lookup_names(layer);
  const std::string& first = names.front();
  if (first == layer.name()) {
    return first;
  }
  for (const char* part : {"weight", "lora_embedding_A", "lora_embedding_B"}) {
    tensors.erase(child_name(layer.name(), part));  // Python never runs this module.
    const at::Tensor values = take_tensor(tensors, child_name(first, part));
    for (const std::string& name : std::span(names).subspan(1)) {
      const at::Tensor other = take_tensor(tensors, child_name(name, part));
      if ((values.defined() || other.defined()) &&
          (!are_same_values(values, other) || config.spec_for(name, 1).alpha != config.spec_for(first, 1).alpha)) {
        throw ModelError(
            fmt::format("'{}' and '{}' are one tied weight in this model, but the adapter gives each its own {}", first,
                        name, part));
      }
    }
    if (values.defined()) {
      tensors.set(child_name(layer.name(), part), values);
    }
  }
  return first;
}

/// peft treats the tied output layer as a separate module. Returns whether that module shares the embedding's LoRA.
bool take_tied_output(TensorDict& tensors, const Layer& layer, const LoraMatrices& lora, const PeftConfig& config) {
  const at::Tensor own_weight = tensors.find(child_name(layer.name(), "weight"));
  const at::Tensor output_weight = take_tensor(tensors, child_name(layer.tied_output(), "weight"));
  if ((own_weight.defined() || output_weight.defined()) &&
      !are_same_values(own_weight.defined() ? own_weight : layer.parts().weight,
                       output_weight.defined() ? output_weight : layer.parts().weight)) {
    fail_as_untied(layer, "trained them apart, through modules_to_save");
  }
  const LoraMatrices output = take_lora(tensors, layer.tied_output(), /*of_embedding=*/false);
  if (!output.down.defined()) {
    return false;
  }
  const int64_t rank = output.down.size(0);
  if (!are_same_values(output.down.t(), lora.up) || !are_same_values(output.up.t(), lora.down) ||
      config.spec_for(layer.tied_output(), rank).alpha != config.spec_for(lookup_names(layer).front(), rank).alpha) {
    fail_as_untied(layer, "has a LoRA for the output layer alone");
  }
  return true;
}

}  // namespace

AdapterSet read_peft(const std::vector<Layer>& layers, const std::filesystem::path& folder) {
  const PeftConfig config(folder / kPeftConfig);
  TensorDict rest = read_peft_weights(folder);
  AdapterSet set;
  for (const Layer& layer : layers) {
    const std::string peft_name = merge_lookups(rest, layer, config);
    if (peft_name != layer.name() && config.saves(peft_name) && rest.contains(child_name(layer.name(), "weight"))) {
      set.modules_to_save.push_back(layer.name());
    }
    const LoraMatrices lora = take_lora(rest, layer.name(), layer.embedding() != nullptr);
    const bool is_for_lookup_only = !layer.tied_output().empty() && !take_tied_output(rest, layer, lora, config);
    if (!lora.down.defined()) {
      continue;
    }
    AdapterSpec spec = config.spec_for(peft_name, lora.down.size(0));
    spec.name = is_for_lookup_only ? kLookupLora : kLora;
    const std::string name = child_name(layer.name(), spec.name);
    set.tensors.set(name + ".down", lora.down);
    set.tensors.set(name + ".up", lora.up);
    set.tensors.set(name + ".alpha", at::scalar_tensor(spec.alpha, at::kDouble));
    set.entries.push_back({layer, std::move(spec)});
  }
  for (const auto& [name, tensor] : rest) {
    if (const size_t place = name.rfind(".lora_"); place != std::string::npos) {
      layer_named(layers, name.substr(0, place));  // If the layer is unknown, this throws with the nearest name.
    }
    const std::string module = name.substr(0, name.rfind('.'));
    if (config.saves(module) && !lies_within(module, set.modules_to_save)) {
      set.modules_to_save.push_back(module);
    }
    set.tensors.set(name, tensor);
  }
  if (set.entries.empty()) {
    throw IoError(fmt::format("{} has no LoRA weights", kPeftWeights));
  }
  return set;
}

}  // namespace stoker::detail
