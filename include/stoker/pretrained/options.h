#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <c10/core/ScalarType.h>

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
  /// Sets how the Llama family stores its matrices: float32, bfloat16 or float16. The default is the file's dtype. To
  /// train all the weights, choose float32. Other models are always float32.
  std::optional<at::ScalarType> dtype{};
  /// Quantises the matrices of the Llama family's blocks to 8 bits. They cannot train then, but their adapters can.
  bool load_in_8bit = false;
};

struct SavePretrainedOptions {
  /// Keeps low-rank layers and adapters as they are, so that only Stoker's `from_pretrained` can load the folder.
  /// Otherwise they are merged into dense weights, unless there are bottleneck adapters, which cannot be merged.
  bool compact = false;
  /// Receives a warning if `transformers` will not be able to load the folder.
  Logger logger = Logger();
  /// Converts the weights. By default they keep the matrices' dtype, or become float32 where LoRA is merged into 16-bit
  /// or 8-bit weights, since rounding would lose the smaller part of what it has learnt.
  std::optional<at::ScalarType> dtype{};
  /// Weights of more bytes are split into several files, with an index.
  int64_t max_shard_size = 5'000'000'000;
};

}  // namespace stoker::models
