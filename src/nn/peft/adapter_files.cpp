#include <algorithm>
#include <set>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>

#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "core/tensors/ties.h"
#include "io/files/file.h"
#include "nn/layers/layer_classes.h"
#include "nn/peft/adapter_set.h"
#include "nn/peft/freezing.h"
#include "nn/peft/patterns.h"
#include "runtime/scopes.h"

namespace stoker {
namespace {

using detail::AdapterSet;
using detail::Layer;

constexpr const char* kBottleneckFile = "bottleneck_adapters.safetensors";
constexpr int64_t kBottleneckFileVersion = 1;

std::shared_ptr<detail::Adapter> adapter_of_kind(const Layer& layer, AdapterKind kind) {
  return kind == AdapterKind::Lora ? layer.parts().adapters.lora : layer.parts().adapters.bottleneck;
}

std::vector<std::string> adapter_names(const AdapterSet& set) {
  std::vector<std::string> names;
  names.reserve(set.entries.size());
  for (const auto& [layer, spec] : set.entries) {
    names.push_back(child_name(layer.name(), spec.name));
  }
  return names;
}

/// Returns the tensors of the set's adapters and `modules_to_save`, without any other adapters inside those modules.
TensorDict tensors_of(const torch::nn::Module& module, const AdapterSet& set) {
  std::vector<std::string> all_adapters;
  for (const Layer& layer : Layer::all_of(module)) {
    for (const std::shared_ptr<detail::Adapter>& adapter : layer.adapters()) {
      all_adapters.push_back(child_name(layer.name(), adapter->part_name()));
    }
  }
  const std::vector<std::string> own_adapters = adapter_names(set);
  TensorDict tensors;
  for (const auto& [name, tensor] : all_model_tensors(*detail::model_view(module))) {
    if (detail::lies_within(name, detail::lies_within(name, all_adapters) ? own_adapters : set.modules_to_save)) {
      tensors.set(name, tensor.detach());
    }
  }
  return tensors;
}

void check_peft_can_hold(const AdapterSet& set) {
  for (const auto& [layer, spec] : set.entries) {
    if (spec.is_lora() && detail::lies_within(layer.name(), set.modules_to_save)) {
      throw ArgumentError(
          fmt::format("'{}' has LoRA and is in modules_to_save, which peft's files cannot hold; leave it out of one",
                      layer.name()));
    }
  }
}

void write_bottlenecks(const AdapterSet& set, const std::filesystem::path& file) {
  nlohmann::json layers;
  for (auto [layer, spec] : set.entries) {
    spec.modules_to_save = set.modules_to_save;
    layers[layer.name()] = spec.to_json().json();
  }
  const nlohmann::json description = {{"version", kBottleneckFileVersion}, {"layers", layers}};
  save_safetensors(set.tensors, file, {{"format", "pt"}, {"bottlenecks", dump_json(description)}});
}

AdapterSet read_bottlenecks(const std::vector<Layer>& layers, const std::filesystem::path& path) {
  SafetensorsFile file = load_safetensors(path);
  if (!file.metadata.contains("bottlenecks")) {
    throw IoError(fmt::format("{} lacks the description that save_adapters puts in its header", kBottleneckFile));
  }
  const JsonObject description = JsonObject::parse(file.metadata["bottlenecks"]);
  if (const auto version = description.get<int64_t>("version"); version > kBottleneckFileVersion) {
    throw NewerFormatError(fmt::format("'{}' has version {}, and this Stoker reads up to {}; upgrade", to_utf8(path),
                                       version, kBottleneckFileVersion));
  }
  AdapterSet set{.tensors = std::move(file.tensors)};
  for (const auto& item : member(description.json(), "layers").items()) {
    set.entries.push_back({detail::layer_named(layers, item.key()),
                           detail::AdapterSpec::from_json(detail::kBottleneck, JsonObject::from_json(item.value()))});
    set.modules_to_save = set.entries.back().spec.modules_to_save;
  }
  return set;
}

/// Gives the layers their adapters, checks that the weights are complete and fit, and returns the weights to load.
TensorDict install(torch::nn::Module& module, const std::vector<AdapterSet>& sets) {
  TensorDict weights;
  std::vector<std::string> adapters;
  for (const AdapterSet& set : sets) {
    for (auto [layer, spec] : set.entries) {
      spec.modules_to_save = set.modules_to_save;
      layer.set_adapter(spec);
    }
    std::ranges::copy(adapter_names(set), std::back_inserter(adapters));
    for (const auto& [name, tensor] : set.tensors) {
      weights.set(name, tensor);
    }
  }
  LoadReport report = load_state_dict(*detail::model_view(module), weights, {.strict = false, .dry_run = true});
  std::erase_if(report.missing, [&](const std::string& name) { return !detail::lies_within(name, adapters); });
  if (!report.missing.empty()) {
    throw ModelError("the files lack " + join_first(report.missing));
  }
  if (!report.unexpected.empty()) {
    throw ModelError("the model has no place for " + join_first(report.unexpected));
  }
  return weights;
}

std::vector<AdapterSet> read_sets(const std::vector<Layer>& layers, const std::filesystem::path& folder) {
  std::vector<AdapterSet> sets;
  if (path_exists(folder / detail::kPeftConfig) || path_exists(folder / detail::kPeftWeights)) {
    sets.push_back(detail::read_peft(layers, folder));
  }
  if (path_exists(folder / kBottleneckFile)) {
    sets.push_back(read_bottlenecks(layers, folder / kBottleneckFile));
  }
  if (sets.empty()) {
    throw IoError(fmt::format("it is not a folder with {} or {}", detail::kPeftConfig, kBottleneckFile));
  }
  return sets;
}

}  // namespace

std::vector<AdapterSet> detail::gather_adapters(const torch::nn::Module& module, const SaveAdaptersOptions& options) {
  std::vector<Layer> layers = Layer::all_of(module);
  std::erase_if(layers, [&](const Layer& layer) {
    return options.kind ? !adapter_of_kind(layer, *options.kind) : layer.adapters().empty();
  });
  if (layers.empty()) {
    throw ArgumentError(fmt::format("the model has no adapters{} to save", options.kind ? " of that kind" : ""));
  }
  if (!options.targets.empty()) {
    layers = choose_layers(layers, {.targets = options.targets, .what = "layer with an adapter to save"});
  }
  std::vector<AdapterSet> sets;
  for (const AdapterKind kind : {AdapterKind::Lora, AdapterKind::Bottleneck}) {
    AdapterSet set;
    std::set<std::string> recorded;
    for (const Layer& layer : layers) {
      if (const auto adapter = adapter_of_kind(layer, kind); adapter && options.kind.value_or(kind) == kind) {
        set.entries.push_back({layer, adapter->spec()});
        std::ranges::copy(set.entries.back().spec.modules_to_save, std::inserter(recorded, recorded.end()));
      }
    }
    if (!set.entries.empty()) {
      set.modules_to_save = options.modules_to_save ? choose_modules(module, *options.modules_to_save)
                                                    : std::vector(recorded.begin(), recorded.end());
      check_peft_can_hold(set);
      set.tensors = tensors_of(module, set);
      sets.push_back(std::move(set));
    }
  }
  return sets;
}

void save_adapters(const torch::nn::Module& module, const std::filesystem::path& folder,
                   const SaveAdaptersOptions& options) {
  const std::vector<AdapterSet> sets = detail::gather_adapters(module, options);
  std::vector<const char*> stale = {detail::kPeftConfig, detail::kPeftWeights, kBottleneckFile};
  for (const AdapterSet& set : sets) {
    const bool is_lora = set.entries.front().spec.is_lora();
    is_lora ? detail::write_peft(set, Layer::all_of(module), folder, options)
            : write_bottlenecks(set, folder / kBottleneckFile);
    std::erase_if(stale, [&](std::string_view name) { return (name != kBottleneckFile) == is_lora; });
  }
  if (!options.kind) {  // Files from an earlier save would otherwise be loaded together with these.
    for (const char* name : stale) {
      remove_tree(folder / name);
    }
  }
}

std::vector<std::string> load_adapters(torch::nn::Module& module, const std::filesystem::path& folder,
                                       const LoadAdaptersOptions& options) {
  const AutogradScope autograd;
  const std::vector<Layer> layers = Layer::all_of(module);
  const std::string doing = fmt::format("loading adapters from '{}'", to_utf8(folder));
  detail::LayerRollback rollback(layers);
  std::vector<AdapterSet> sets;
  try {
    sets = read_sets(layers, folder);
    const TensorDict weights = install(module, sets);
    load_state_dict(*detail::model_view(module), weights, {.strict = false});
  } catch (const NewerFormatError&) {
    throw;
  } catch (const ModelError&) {
    rethrow_as<ModelError>(doing);
  } catch (const Error&) {
    rethrow_as<IoError>(doing);
  }
  rollback.keep();
  if (options.freeze_base) {
    detail::freeze_base(module);
  }
  std::vector<std::string> names = detail::names_of(layers);
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::none_of(sets, [&](const AdapterSet& set) {
      return std::ranges::any_of(set.entries, [&](const auto& entry) { return entry.layer.name() == name; });
    });
  });
  return names;
}

}  // namespace stoker
