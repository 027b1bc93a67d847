#pragma once

#include <string>
#include <vector>

#include <stoker/models/pretrained.h>

#include "models/generation_config.h"
#include "models/token_range.h"
#include "pretrained/model_loader.h"

namespace stoker::models {

/// Adds what models of text have: a tokenizer, and settings for generation.
class PretrainedLoader : public ModelLoader {
 public:
  /// Refuses any other `model_type`.
  PretrainedLoader(const std::string& folder_or_name, const std::vector<std::string>& model_types,
                   PretrainedOptions given);

  const std::string& model_type() const { return model_type_; }

  /// Reads from generation_config.json, or else from config.json as older releases kept it. Warns of what will not
  /// apply.
  GenerationConfig read_generation_config(bool continues_prompt) const;
  /// Calls `load`, and gives the model its tokenizer.
  void fill(PretrainedModel& model, const TensorDict& weights, double initializer_range) const;
  /// This is not an error yet, since the model has to be loaded before it can be resized.
  void warn_of_missing_rows(const TokenRange& range) const;
  /// Keeps one weight of a head and the embedding that it is tied to, since a file may have either or both.
  void fold_tied_head(TensorDict& weights, const std::string& embedding) const;

 private:
  std::string model_type_;
};

/// Returns the `model_type` in a config.json, and throws a `ModelError` unless it is one of `known`.
std::string find_model_type(const nlohmann::json& config, const std::vector<std::string>& known,
                            const std::string& model);

}  // namespace stoker::models
