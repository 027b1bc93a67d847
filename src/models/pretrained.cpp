#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>
#include <stoker/io/safetensors.h>
#include <stoker/io/text_file.h>
#include <stoker/models/pretrained.h>
#include <stoker/nn/structure.h>

#include "models/pretrained_loader.h"
#include "nn/layers/layer.h"
#include "runtime/platform/paths.h"

namespace stoker::models {

void PretrainedModel::save_pretrained(const std::filesystem::path& folder, const SavePretrainedOptions& options) const {
  if (folder.empty()) {
    throw ArgumentError("save_pretrained needs a folder, but the path is empty");
  }
  const bool is_dense = !options.compact && has_dense_form(*this);
  const TensorDict weights = is_dense ? dense_state_dict(*this) : state_dict(*detail::model_view(*this));
  save_safetensors(weights, folder / "model.safetensors", {{"format", "pt"}});
  if (tokenizer_) {
    tokenizer_->save_pretrained(folder);
  }
  for (const auto& [name, contents] : other_files()) {
    write_text_file(folder / name, contents);
  }
  write_text_file(folder / "config.json", config_text(weights, is_dense ? JsonObject() : describe_structure(*this)));
  if (!is_dense && !options.compact) {
    options.logger.warn(fmt::format(
        "'{}' has adapters that cannot be merged, such as bottlenecks; Stoker loads them, but transformers does not",
        to_utf8(folder)));
  }
}

std::map<std::string, std::string> PretrainedModel::description_files() const {
  std::map<std::string, std::string> files = other_files();
  if (tokenizer_) {
    files.merge(tokenizer_->files());
  }
  files["config.json"] = config_text(state_dict(*detail::model_view(*this)), describe_structure(*this));
  return files;
}

std::string PretrainedModel::config_text(const TensorDict& weights, const JsonObject& structure) const {
  nlohmann::json config = config_json().json();
  config.update(other_config_.json());
  config["dtype"] = c10::getDtypeNames(weights.begin()->second.scalar_type()).first;
  if (!structure.empty()) {
    config[kStructureEntry] = structure.json();
    // Under its own type, `transformers` would load it, and fill the layers that it does not find with random weights.
    config["model_type"] = kCompactTypePrefix + config["model_type"].get<std::string>();
  }
  return dump_json(config, 2) + "\n";
}

const Tokenizer& PretrainedModel::tokenizer() const {
  if (!tokenizer_) {
    throw ModelError(
        "the model has no tokenizer, since no tokenizer.json was loaded with it; in Python, AutoTokenizer's "
        "save_pretrained writes one, and here set_tokenizer takes one from elsewhere");
  }
  return *tokenizer_;
}

void PretrainedModel::resize_token_embeddings(int64_t /*vocab_size*/) {
  throw ModelError("resize_token_embeddings is for BERT, GPT-2 and T5; this model has no token embedding to resize");
}

void PretrainedModel::save_folder(const std::filesystem::path& folder, const SaveFolderOptions& options) const {
  save_pretrained(folder, {.compact = saves_compact_, .logger = options.logger});
}

}  // namespace stoker::models
