#pragma once

#include <string>
#include <string_view>

#include <stoker/models/pretrained.h>

#include "models/generation_config.h"
#include "models/token_range.h"
#include "pretrained/model_loader.h"

namespace stoker::models {

/// Adds what models of text have: a tokenizer, and settings for generation.
class PretrainedLoader : public ModelLoader {
 public:
  /// Refuses any other `model_type`.
  PretrainedLoader(const std::string& folder_or_name, std::string_view model_type, PretrainedOptions given);

  /// Reads from generation_config.json, or else from config.json as older releases kept it. Warns of what will not
  /// apply.
  GenerationConfig read_generation_config() const;
  /// Calls `load`, and gives the model its tokenizer.
  void fill(PretrainedModel& model, const TensorDict& weights, double initializer_range) const;
  /// This is not an error yet, since the model has to be loaded before it can be resized.
  void warn_of_missing_rows(const TokenRange& range) const;
};

}  // namespace stoker::models
