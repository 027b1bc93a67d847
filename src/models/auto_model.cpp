#include <map>
#include <mutex>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/models/auto_model.h>
#include <stoker/models/encoders.h>
#include <stoker/models/gpt2.h>
#include <stoker/models/llama.h>
#include <stoker/models/t5.h>

#include "models/bert/config.h"
#include "models/llama/config.h"
#include "models/pretrained_loader.h"

namespace stoker::models {
namespace {

template <ModelTask Task, class Model>
struct Loaders {
  std::mutex mutex;
  std::map<std::string, typename AutoModelFor<Task, Model>::Loader> by_type;

  Loaders() {
    if constexpr (Task == ModelTask::CausalLm) {
      add_own<Gpt2>({"gpt2"});
      add_own<Llama>(llama_model_types());
    } else if constexpr (Task == ModelTask::Seq2SeqLm) {
      add_own<T5>({"t5"});
    } else if constexpr (Task == ModelTask::SequenceClassification) {
      add_own<BertForSequenceClassification>(bert_model_types());
    } else if constexpr (Task == ModelTask::TokenClassification) {
      add_own<BertForTokenClassification>(bert_model_types());
    } else if constexpr (Task == ModelTask::Embedding) {
      add_own<BertForEmbedding>(bert_model_types());
    } else {
      add_own<BertEncoder>(bert_model_types());
    }
  }

  template <class Holder>
  void add_own(const std::vector<std::string>& types) {
    for (const std::string& type : types) {
      by_type[type] = [](const std::string& name, const PretrainedOptions& options) {
        return Holder::from_pretrained(name, options).ptr();
      };
    }
  }

  static Loaders& get() {
    static Loaders loaders;
    return loaders;
  }
};

}  // namespace

template <ModelTask Task, class Model>
std::shared_ptr<Model> AutoModelFor<Task, Model>::from_pretrained(const std::string& folder_or_name,
                                                                  const PretrainedOptions& options) {
  const std::string type =
      find_model_type(ModelFiles(folder_or_name, options.source).read_config(), model_types(), folder_or_name);
  auto& loaders = Loaders<Task, Model>::get();
  std::unique_lock lock(loaders.mutex);
  const Loader load = loaders.by_type.at(type);
  lock.unlock();  // A user's loader may load another model.
  return load(folder_or_name, options);
}

template <ModelTask Task, class Model>
void AutoModelFor<Task, Model>::add(const std::string& model_type, Loader loader) {
  auto& loaders = Loaders<Task, Model>::get();
  const std::scoped_lock lock(loaders.mutex);
  if (!loaders.by_type.emplace(model_type, std::move(loader)).second) {
    throw ArgumentError(fmt::format("the model_type '{}' is already registered for this task", model_type));
  }
}

template <ModelTask Task, class Model>
std::vector<std::string> AutoModelFor<Task, Model>::model_types() {
  auto& loaders = Loaders<Task, Model>::get();
  const std::scoped_lock lock(loaders.mutex);
  std::vector<std::string> types;
  types.reserve(loaders.by_type.size());
  for (const auto& [type, loader] : loaders.by_type) {
    types.push_back(type);
  }
  return types;
}

template class AutoModelFor<ModelTask::CausalLm, LanguageModel>;
template class AutoModelFor<ModelTask::Seq2SeqLm, LanguageModel>;
template class AutoModelFor<ModelTask::SequenceClassification, PretrainedModel>;
template class AutoModelFor<ModelTask::TokenClassification, PretrainedModel>;
template class AutoModelFor<ModelTask::Embedding, PretrainedModel>;
template class AutoModelFor<ModelTask::HiddenStates, PretrainedModel>;

}  // namespace stoker::models
