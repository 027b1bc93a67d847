#pragma once

#include <nlohmann/json.hpp>

#include <stoker/models/bert.h>
#include <stoker/models/gpt2.h>

#include "support/models.h"

namespace stoker::test {

/// With the labels "a", "b" and "c", and weights large enough that a wrong one shows.
inline models::BertConfig tiny_bert_config() {
  return {.vocab_size = 20,
          .hidden_size = 8,
          .num_hidden_layers = 2,
          .num_attention_heads = 2,
          .intermediate_size = 12,
          .max_position_embeddings = 16,
          .initializer_range = 0.5,
          .labels = {"a", "b", "c"}};
}

/// In evaluation mode, with random biases and norms too.
template <class Holder, class Config>
Holder scrambled(const Config& config) {
  set_seed(1);
  Holder model(config);
  for (const at::Tensor& parameter : model->parameters()) {
    parameter.detach().add_(at::randn_like(parameter), 0.1);
  }
  model->eval();
  return model;
}

inline models::BertForSequenceClassification tiny_bert(const models::BertConfig& config = tiny_bert_config()) {
  return scrambled<models::BertForSequenceClassification>(config);
}

inline models::Gpt2 tiny_gpt2() {
  return scrambled<models::Gpt2>(
      models::Gpt2Config{.vocab_size = 20, .n_positions = 16, .n_embd = 8, .n_layer = 2, .n_head = 2, .n_inner = 12});
}

/// Two rows, of which the second has three real tokens.
inline Batch padded_tokens() {
  const at::Tensor ids = torch::tensor({{2, 5, 6, 7, 3}, {2, 9, 3, 0, 0}});
  return {{"input_ids", ids}, {"attention_mask", ids.ne(0).to(at::kLong)}};
}

template <class Holder>
at::Tensor logits_of(Holder model) {
  return model->forward(padded_tokens()).predictions;
}

inline nlohmann::json saved_config(const TempFolder& folder) {
  return nlohmann::json::parse(read_bytes(folder / "config.json"));
}

inline void change_config(const TempFolder& folder, const nlohmann::json& changes) {
  nlohmann::json config = saved_config(folder);
  config.update(changes);
  folder.write("config.json", config.dump());
}

inline TensorDict saved_weights(const TempFolder& folder) {
  return load_safetensors(folder / "model.safetensors").tensors;
}

}  // namespace stoker::test
