#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/models/t5.h>

#include "models/pretrained_loader.h"
#include "models/t5_config.h"

namespace stoker::models {
namespace {

constexpr const char* kT5Embedding = "shared.weight";
constexpr const char* kT5Head = "lm_head.weight";
/// The first releases have this, and nothing has ever read it.
constexpr const char* kT5LeftoverBias = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight";

/// Makes `name` the embedding, unless the file has another. Returns false if it does.
bool fold_into_t5_embedding(TensorDict& weights, const std::string& name) {
  const at::Tensor weight = weights.find(name);
  const at::Tensor embedding = weights.find(kT5Embedding);
  if (!weight.defined()) {
    return true;
  }
  if (!embedding.defined()) {
    weights.set(kT5Embedding, weight);
  } else if (!embedding.equal(weight.to(embedding.scalar_type()))) {
    return false;
  }
  weights.erase(name);
  return true;
}

}  // namespace

std::map<std::string, std::string> T5Impl::other_files() const {
  nlohmann::json json = GenerationConfig{generation_defaults(), other_generation_config_}.to_json().json();
  json["decoder_start_token_id"] = config_.decoder_start_token_id;
  return {{kGenerationConfigFile, dump_json(json, 2) + "\n"}};
}

T5 T5::from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options) {
  if (!options.labels.empty()) {
    throw ArgumentError("labels were given for T5, which has a language-model head and no labels");
  }
  PretrainedLoader loader(folder_or_name, {"t5"}, options);
  T5 model(nullptr);
  loader.build([&](ConfigReader& reader) { model = T5(read_t5_config(reader)); });
  const GenerationConfig generation = loader.read_generation_config(/*continues_prompt=*/false);
  TensorDict weights = loader.read_weights(*model, "");
  weights.erase(kT5LeftoverBias);
  for (const char* lookup : {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight"}) {
    if (!fold_into_t5_embedding(weights, lookup)) {
      throw ModelError(fmt::format("'{}' has a {} that is not tied to its other embeddings, which is not supported",
                                   folder_or_name, lookup));
    }
  }
  // Version 5 of `transformers` calls every T5 tied, so only the weights tell that a head is not.
  if (model->config().tie_word_embeddings && !fold_into_t5_embedding(weights, kT5Head)) {
    loader.build([&](ConfigReader& reader) {
      T5Config config = validated(read_t5_config(reader));
      config.tie_word_embeddings = false;
      model = T5(config);
    });
  }
  loader.fill(*model, weights, model->config().initializer_factor);
  loader.warn_of_missing_rows(TokenRange("T5", *model, model->config().vocab_size));
  model->generation_defaults_ = generation.options;
  model->other_generation_config_ = generation.other;
  return model;
}

}  // namespace stoker::models
