#include "pretrained/model_saving.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>
#include <stoker/nn/structure.h>

#include "core/json/json_values.h"
#include "core/messages/range.h"
#include "io/files/file.h"
#include "nn/dense_weights.h"
#include "nn/layers/layer.h"
#include "pretrained/shards.h"
#include "runtime/platform/paths.h"

namespace stoker::models {
namespace {

std::string config_text(const JsonObject& entries, const TensorDict& weights, const JsonObject& structure) {
  nlohmann::json config = entries.json();
  config["dtype"] = c10::getDtypeNames(weights.begin()->second.scalar_type()).first;
  if (!structure.empty()) {
    config[kStructureEntry] = structure.json();
    // Under its own type, `transformers` would load it, and fill the layers that it does not find with random weights.
    config["model_type"] = kCompactTypePrefix + config.value("model_type", "timm");
  }
  return dump_json(config, 2) + "\n";
}

/// `transformers` expects one dtype, but a narrow model keeps its norms and biases in float32.
std::optional<at::ScalarType> common_dtype(const torch::nn::Module& model, const DeferredTensors& dense) {
  if (std::ranges::none_of(detail::Layer::all_of(model), &detail::Layer::is_narrow)) {
    return std::nullopt;
  }
  std::optional<at::ScalarType> dtype;
  for (const auto& [name, tensor] : dense.outlines) {
    if (tensor.dim() == 2) {
      dtype = at::promote_types(dtype.value_or(tensor.scalar_type()), tensor.scalar_type());
    }
  }
  for (const auto& [name, tensor] : dense.outlines) {
    if (dtype && tensor.dim() == 1 && !dense[name].to(*dtype).to(tensor.scalar_type()).equal(dense[name])) {
      return at::kFloat;  // It was trained, and rounding would undo that.
    }
  }
  return dtype;
}

DeferredTensors weights_to_save(const torch::nn::Module& model, bool is_dense, std::optional<at::ScalarType> dtype) {
  if (dtype && (!at::isFloatingType(*dtype) || c10::elementSize(*dtype) == 1)) {
    throw ArgumentError(
        fmt::format("weights cannot be saved as {}; choose float32, bfloat16 or float16", c10::toString(*dtype)));
  }
  DeferredTensors weights = is_dense ? dense_weights(model) : DeferredTensors{state_dict(*detail::model_view(model))};
  dtype = dtype || !is_dense ? dtype : common_dtype(model, weights);
  if (!dtype) {
    return weights;
  }
  TensorDict outlines;
  for (const auto& [name, tensor] : weights.outlines) {
    outlines.set(name, tensor_outline(tensor.sizes(), tensor.is_floating_point() ? *dtype : tensor.scalar_type()));
  }
  return {outlines,
          [outlines, weights](const std::string& name) { return weights[name].to(outlines[name].scalar_type()); }};
}

}  // namespace

void save_model_folder(const torch::nn::Module& model, const ModelDescription& description,
                       const std::filesystem::path& folder, const SavePretrainedOptions& options) {
  if (folder.empty()) {
    throw ArgumentError("save_pretrained needs a folder, but the path is empty");
  }
  const bool is_dense = !options.compact && has_dense_form(model);
  const DeferredTensors weights = weights_to_save(model, is_dense, options.dtype);
  save_in_shards(weights, folder, Range::at_least(1).check("max_shard_size", options.max_shard_size));
  for (const auto& [name, contents] : description.files) {
    write_text_file(folder / name, contents);
  }
  if (description.files.contains("tokenizer.json") && !description.files.contains("chat_template.jinja")) {
    remove_tree(folder / "chat_template.jinja");  // An earlier model's would be taken for this one's.
  }
  write_text_file(folder / "config.json", config_text(description.config, weights.outlines,
                                                      is_dense ? JsonObject() : describe_structure(model)));
  if (!is_dense && !options.compact) {
    options.logger.warn(fmt::format(
        "'{}' has adapters that cannot be merged, such as bottlenecks; Stoker loads them, but transformers does not",
        to_utf8(folder)));
  }
}

std::map<std::string, std::string> files_for_checkpoint(const torch::nn::Module& model, ModelDescription description) {
  description.files["config.json"] =
      config_text(description.config, state_dict(*detail::model_view(model)), describe_structure(model));
  return std::move(description.files);
}

}  // namespace stoker::models
