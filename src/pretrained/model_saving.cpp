#include "pretrained/model_saving.h"

#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>
#include <stoker/io/text_file.h>
#include <stoker/nn/structure.h>

#include "core/json/json_values.h"
#include "nn/layers/layer.h"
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

}  // namespace

void save_model_folder(const torch::nn::Module& model, const ModelDescription& description,
                       const std::filesystem::path& folder, const SavePretrainedOptions& options) {
  if (folder.empty()) {
    throw ArgumentError("save_pretrained needs a folder, but the path is empty");
  }
  const bool is_dense = !options.compact && has_dense_form(model);
  const TensorDict weights = is_dense ? dense_state_dict(model) : state_dict(*detail::model_view(model));
  save_safetensors(weights, folder / "model.safetensors", {{"format", "pt"}});
  for (const auto& [name, contents] : description.files) {
    write_text_file(folder / name, contents);
  }
  write_text_file(folder / "config.json",
                  config_text(description.config, weights, is_dense ? JsonObject() : describe_structure(model)));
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
