#pragma once

#include <string>
#include <vector>

#include <stoker/models/llama.h>

#include "pretrained/config_reader.h"

namespace stoker::models {

std::vector<std::string> llama_model_types();

/// Throws an `ArgumentError` that names the bad field.
LlamaConfig validated(const LlamaConfig& given);
LlamaConfig read_llama_config(ConfigReader& reader, const std::string& model_type);

inline int64_t key_value_heads(const LlamaConfig& config) {
  return config.num_key_value_heads.value_or(config.num_attention_heads);
}
inline int64_t head_size(const LlamaConfig& config) {
  return config.head_dim.value_or(config.hidden_size / config.num_attention_heads);
}
std::optional<int64_t> window_of_layer(const LlamaConfig& config, int64_t layer);

}  // namespace stoker::models
