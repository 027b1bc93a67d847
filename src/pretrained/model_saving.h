#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <stoker/nn/module_model.h>
#include <stoker/pretrained/options.h>

namespace stoker::models {

/// config.json has this entry if the weights are saved with their low-rank layers and adapters.
inline constexpr const char* kStructureEntry = "stoker_structure";
/// This prefix goes before the model_type of a folder that has that entry.
inline constexpr const char* kCompactTypePrefix = "stoker-";

/// Holds what defines a model beside its weights.
struct ModelDescription {
  JsonObject config{};
  /// Holds the contents, by name, of the files beside config.json.
  std::map<std::string, std::string> files{};
};

/// Writes model.safetensors and the description, with config.json last.
void save_model_folder(const torch::nn::Module& model, const ModelDescription& description,
                       const std::filesystem::path& folder, const SavePretrainedOptions& options);

/// Returns the files for a checkpoint, whose weights are unmerged, with any low-rank layers and adapters.
std::map<std::string, std::string> files_for_checkpoint(const torch::nn::Module& model, ModelDescription description);

}  // namespace stoker::models
