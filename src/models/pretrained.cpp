#include <stoker/core/error.h>
#include <stoker/models/pretrained.h>

#include "pretrained/class_labels.h"
#include "pretrained/model_saving.h"

namespace stoker::models {

void PretrainedModel::save_pretrained(const std::filesystem::path& folder, const SavePretrainedOptions& options) const {
  if (tokenizer_ && !folder.empty()) {
    tokenizer_->save_pretrained(folder);
  }
  save_model_folder(*this, {whole_config(), other_files()}, folder, options);
}

std::map<std::string, std::string> PretrainedModel::description_files() const {
  std::map<std::string, std::string> files = other_files();
  if (tokenizer_) {
    files.merge(tokenizer_->files());
  }
  return files_for_checkpoint(*this, {whole_config(), std::move(files)});
}

JsonObject PretrainedModel::whole_config() const {
  JsonObject config = config_json();
  config.update(other_config_);
  return config;
}

std::vector<std::string> PretrainedModel::class_names() const {
  ConfigReader reader(config_json().json());
  return reader.find("id2label") != nullptr ? read_labels(reader) : std::vector<std::string>();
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
  throw ModelError("resize_token_embeddings is for models of text; this model has no token embedding to resize");
}

void PretrainedModel::save_folder(const std::filesystem::path& folder, const SaveFolderOptions& options) const {
  save_pretrained(folder, {.compact = saves_compact_, .logger = options.logger, .dtype = save_dtype_});
}

}  // namespace stoker::models
