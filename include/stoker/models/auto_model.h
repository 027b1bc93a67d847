#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <stoker/models/pretrained.h>

namespace stoker::models {

enum class ModelTask : uint8_t {
  CausalLm,
  Seq2SeqLm,
  SequenceClassification,
  TokenClassification,
  Embedding,
  HiddenStates
};

/// Loads a model for one task, whichever `model_type` its config.json names. Use it through the names below.
template <ModelTask Task, class Model>
class AutoModelFor {
 public:
  using Loader =
      std::function<std::shared_ptr<Model>(const std::string& folder_or_name, const PretrainedOptions& options)>;

  /// Throws a `ModelError` that lists the known types if the model's is not among them.
  static std::shared_ptr<Model> from_pretrained(const std::string& folder_or_name,
                                                const PretrainedOptions& options = {});
  /// Registers a model of your own. It is thread-safe, and a type that is already there is an error.
  static void add(const std::string& model_type, Loader loader);
  static std::vector<std::string> model_types();
};

using AutoModelForCausalLM = AutoModelFor<ModelTask::CausalLm, LanguageModel>;
using AutoModelForSeq2SeqLM = AutoModelFor<ModelTask::Seq2SeqLm, LanguageModel>;
using AutoModelForSequenceClassification = AutoModelFor<ModelTask::SequenceClassification, PretrainedModel>;
using AutoModelForTokenClassification = AutoModelFor<ModelTask::TokenClassification, PretrainedModel>;
using AutoModelForEmbedding = AutoModelFor<ModelTask::Embedding, PretrainedModel>;
/// Its models predict hidden states.
using AutoModel = AutoModelFor<ModelTask::HiddenStates, PretrainedModel>;

}  // namespace stoker::models
