#pragma once

#include <memory>
#include <string>
#include <vector>

#include <stoker/core/json_object.h>
#include <stoker/core/logger.h>
#include <stoker/core/model_source.h>

// The models of stoker::models and of stoker::vision share these options.
namespace stoker::models {

struct PretrainedOptions {
  /// Finds a model that is named rather than in a folder. `stoker::hub` has one that downloads.
  std::shared_ptr<ModelSource> source{};
  /// Lists a classifier's labels in the order of their ids. An empty list keeps the saved labels. A head that was saved
  /// for other labels is replaced.
  std::vector<std::string> labels{};
  /// Overrides entries of config.json, such as `{{"hidden_dropout_prob", 0.0}}`.
  JsonObject config{};
  /// Reads tokenizer.json too, if the model has one.
  bool load_tokenizer = true;
  /// Receives messages about newly initialised and unused weights.
  Logger logger = Logger();
  /// Initialises anew each weight that was saved in another shape than `config` gives it, instead of throwing.
  bool ignore_mismatched_sizes = false;
};

struct SavePretrainedOptions {
  /// Keeps low-rank layers and adapters as they are, so that only Stoker's `from_pretrained` can load the folder.
  /// Otherwise they are merged into dense weights, unless there are bottleneck adapters, which cannot be merged.
  bool compact = false;
  /// Receives a warning if `transformers` will not be able to load the folder.
  Logger logger = Logger();
};

}  // namespace stoker::models
