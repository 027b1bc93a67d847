#include "pretrained/model_loader.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include <stoker/checkpoint/checkpoint.h>
#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>
#include <stoker/nn/structure.h>

#include "checkpoint/layout.h"
#include "checkpoint/manifest.h"
#include "core/messages/rethrow.h"
#include "core/messages/suggest.h"
#include "core/messages/text.h"
#include "io/files/file.h"
#include "nn/layers/layer.h"
#include "nn/layers/unfilled_weights.h"
#include "pretrained/model_saving.h"

namespace stoker::models {
namespace {

/// Matches the constants that older releases of `transformers` saved with the weights.
bool is_leftover_buffer(std::string_view name) {
  constexpr std::array kEndings = {"embeddings.position_ids", "embeddings.token_type_ids", ".attn.bias",
                                   ".attn.masked_bias", ".rotary_emb.inv_freq"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

std::string with_modern_norm_name(const std::string& name) {
  const std::string layer = name.substr(0, name.rfind('.'));
  if (name.ends_with("LayerNorm.gamma")) {
    return layer + ".weight";
  }
  return name.ends_with("LayerNorm.beta") ? layer + ".bias" : name;
}

std::optional<double> deviation_of(const std::vector<detail::Layer>& layers, const std::string& weight) {
  for (const detail::Layer& layer : layers) {
    if (weight == layer.name() + ".weight") {
      return layer.linear() != nullptr ? layer.linear()->options().init_std : layer.embedding()->options().init_std;
    }
  }
  return std::nullopt;
}

bool is_storage_dtype(at::ScalarType dtype) {
  return dtype == at::kFloat || dtype == at::kBFloat16 || dtype == at::kHalf;
}

/// Returns a dtype that holds every matrix exactly. Merging an adapter leaves some wider than the others.
at::ScalarType dtype_of_matrices(const TensorDict& weights) {
  std::optional<at::ScalarType> dtype;
  for (const auto& [name, tensor] : weights) {
    if (name.ends_with(".weight") && tensor.dim() == 2 && is_storage_dtype(tensor.scalar_type())) {
      dtype = at::promote_types(dtype.value_or(tensor.scalar_type()), tensor.scalar_type());
    }
  }
  return dtype.value_or(at::kFloat);
}

/// Returns whether most of the weights are to be held in 8 bits.
bool ends_up_quantized(const PretrainedOptions& options, const std::optional<DeferredTensors>& stored) {
  return options.load_in_8bit || (stored && std::ranges::any_of(stored->outlines.tensors(), [](const auto& tensor) {
                                    return tensor.scalar_type() == at::kChar;
                                  }));
}

std::string verified_if_checkpoint(const std::string& folder_or_name) {
  if (path_exists(std::filesystem::path(folder_or_name) / Manifest::kFileName) &&
      path_exists(std::filesystem::path(folder_or_name) / layout::kTrainerState)) {
    verify_checkpoint(folder_or_name);
  }
  return folder_or_name;
}

}  // namespace

ModelLoader::ModelLoader(const std::string& folder_or_name, PretrainedOptions options)
    : options_(std::move(options)),
      files_(verified_if_checkpoint(folder_or_name), options_.source),
      config_(files_.read_config()) {}

void ModelLoader::build(const std::function<void(ConfigReader&)>& make) {
  if (options_.load_in_8bit || options_.dtype.value_or(at::kFloat) != at::kFloat) {
    throw ArgumentError(
        fmt::format("'{}' loads only as float32; dtype and load_in_8bit are for the Llama family", files_.name()));
  }
  build_as(at::kFloat, make);
}

void ModelLoader::build_in_stored_dtype(const std::function<void(ConfigReader&)>& make) {
  if (options_.dtype && !is_storage_dtype(*options_.dtype)) {
    throw ArgumentError(
        fmt::format("dtype must be float32, bfloat16 or float16, but is {}; for 8 bits, set load_in_8bit",
                    c10::toString(*options_.dtype)));
  }
  stored_ = files_.open_weights();
  build_as(options_.dtype.value_or(dtype_of_matrices(stored_->outlines)), make);
}

void ModelLoader::build_as(at::ScalarType dtype, const std::function<void(ConfigReader&)>& make) {
  nlohmann::json changed = config_;
  if (options_.config.contains("num_labels")) {
    changed.erase("id2label");
  }
  changed.update(options_.config.json());
  ConfigReader reader(std::move(changed));
  // These entries describe the files that were read, so they must not be saved again as they are.
  for (const char* name : {"_name_or_path", "architectures", "dtype", "model_type", "torch_dtype",
                           "transformers_version", kStructureEntry}) {
    reader.find(name);
  }
  try {
    for (const char* name : {"auto_map", "pruned_heads", "quantization_config"}) {
      reader.require(name, nlohmann::json::object());
    }
    reader.require("add_cross_attention", false);
    const UnfilledWeightsScope unfilled(dtype, ends_up_quantized(options_, stored_));
    make(reader);
  } catch (const ArgumentError&) {
    rethrow_as<ModelError>(fmt::format("reading the config.json of '{}'", files_.name()));
  }
  unread_config_ = reader.unread();
  for (const auto& item : options_.config.json().items()) {
    if (unread_config_.contains(item.key()) && !config_.contains(item.key())) {
      throw ArgumentError(unknown_name_message("entry of config.json", item.key(), reader.known_names()));
    }
  }
}

TensorDict ModelLoader::read_weights(const torch::nn::Module& model, const std::string& base_prefix) {
  const auto own = model.named_parameters();
  const auto buffers = model.named_buffers();
  const auto is_own = [&](const std::string& name) { return own.contains(name) || buffers.contains(name); };
  const std::string start = base_prefix + ".";
  const TensorDict saved = stored_ ? stored_->outlines : files_.read_weights();
  TensorDict weights;
  for (const auto& [saved_name, tensor] : saved) {
    if (is_leftover_buffer(saved_name)) {
      continue;
    }
    std::string name = with_modern_norm_name(saved_name);
    if (is_own(start + name)) {
      name.insert(0, start);
    } else if (!is_own(name) && name.starts_with(start) && is_own(name.substr(start.size()))) {
      name.erase(0, start.size());
    }
    if (weights.contains(name)) {
      throw ModelError(fmt::format("'{}' has the weight '{}' twice, once as '{}'", files_.name(), name, saved_name));
    }
    const bool is_quantized_here = config_.contains(kStructureEntry) && saved.contains(saved_name + "_scale");
    if (own.contains(name) && !is_quantized_here && (!tensor.is_floating_point() || tensor.element_size() == 1)) {
      throw ModelError(fmt::format("'{}' has the quantised weight '{}', {}, which is not supported", files_.name(),
                                   saved_name, describe(tensor)));
    }
    if (tensor.is_meta()) {
      stored_names_[tensor.unsafeGetTensorImpl()] = saved_name;
    }
    weights.set(std::move(name), tensor);
  }
  return weights;
}

at::Tensor ModelLoader::values_of(const TensorDict& weights, const std::string& name) const {
  const at::Tensor& tensor = weights[name];
  return stored_ && tensor.is_meta() ? (*stored_)[stored_names_.at(tensor.unsafeGetTensorImpl())] : tensor;
}

void ModelLoader::copy_one_by_one(torch::nn::Module& model, const TensorDict& weights) const {
  std::map<std::string, detail::Layer> to_quantize;
  for (const detail::Layer& layer : detail::Layer::all_of(model)) {
    if (options_.load_in_8bit && layer.linear() != nullptr && layer.linear()->options().role != LayerRole::Other &&
        !layer.is_quantized()) {
      to_quantize.emplace(layer.name() + ".weight", layer);
    }
  }
  for (const auto& [name, target] : state_dict(*detail::model_view(model))) {
    if (!weights.contains(name) || weights[name].sizes() != target.sizes()) {
      continue;
    }
    if (const auto layer = to_quantize.find(name); layer != to_quantize.end()) {
      layer->second.set_quantized(values_of(weights, name));
    } else {
      target.copy_(values_of(weights, name));
    }
  }
}

std::optional<std::string> ModelLoader::architecture_unless(std::string_view suffix) const {
  const nlohmann::json classes = config_.value("architectures", nlohmann::json());
  if (!classes.is_array() || classes.empty() || as_plain_text(classes.front()).ends_with(suffix)) {
    return std::nullopt;
  }
  return as_plain_text(classes.front());
}

void ModelLoader::replace_head(TensorDict& weights, const std::string& head, std::string_view reason) {
  for (const std::string& name : weights.names()) {
    if (name.starts_with(head + ".")) {
      weights.erase(name);
      replaced_.push_back(name);
    }
  }
  if (const nlohmann::json::json_pointer layers(fmt::format("/{}/layers", kStructureEntry));
      config_.contains(layers) && config_[layers].is_object()) {
    config_[layers].erase(head);
  }
  options_.logger.warn(fmt::format("the saved head of '{}' {}, so a new one replaces it", files_.name(), reason));
}

LoadReport ModelLoader::load(torch::nn::Module& model, const TensorDict& weights, double initializer_range) const {
  const std::shared_ptr<Model> view = detail::model_view(model);
  LoadReport loaded;
  try {
    if (config_.contains(kStructureEntry)) {
      apply_structure(model, read_member<JsonObject>(config_, kStructureEntry));
    }
    loaded = load_state_dict(
        *view, weights,
        {.strict = false, .dry_run = stored_.has_value(), .ignore_mismatched_sizes = options_.ignore_mismatched_sizes});
  } catch (const NewerFormatError&) {
    throw;
  } catch (const Error&) {
    rethrow_as<ModelError>(fmt::format("loading '{}' into the model that its config.json describes", files_.name()));
  }
  if (stored_) {
    copy_one_by_one(model, weights);
  }
  const TensorDict own = state_dict(*view);
  if (loaded.missing.size() == own.size()) {
    throw ModelError(
        fmt::format("none of the weights of '{}' belongs to this model, whose names are such as '{}'; "
                    "it has: {}",
                    files_.name(), loaded.missing.front(), join_first(loaded.unexpected)));
  }
  const std::vector<detail::Layer> layers = detail::Layer::all_of(model);
  for (const std::string& name : loaded.missing) {
    if (own[name].dim() == 2 && own[name].is_floating_point()) {  // Biases and norms are already initialised.
      own[name].normal_(0, deviation_of(layers, name).value_or(initializer_range));
    }
  }
  loaded.unexpected.insert(loaded.unexpected.end(), replaced_.begin(), replaced_.end());
  model.eval();
  report(loaded);
  return loaded;
}

void ModelLoader::report(const LoadReport& report) const {
  if (!report.unexpected.empty()) {
    options_.logger.info(
        fmt::format("weights of '{}' that are not used: {}", files_.name(), join_first(report.unexpected)));
  }
  if (!report.missing.empty()) {
    options_.logger.warn(fmt::format("newly initialised, not loaded from '{}', and so in need of training: {}",
                                     files_.name(), join_first(report.missing)));
  }
}

}  // namespace stoker::models
