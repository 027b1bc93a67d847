#include <algorithm>
#include <cmath>
#include <map>

#include <ATen/TensorOperators.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/models/gguf.h>

#include "core/messages/text.h"
#include "models/gguf/vocabulary.h"
#include "models/llama/config.h"
#include "models/llama/rope.h"
#include "nn/dense_weights.h"

namespace stoker::models {
namespace {

std::string gguf_architecture(const LlamaConfig& config) {
  return config.model_type == "mistral" ? "llama" : config.model_type;
}

/// llama.cpp has no sliding window for these architectures, and agrees with the model only within it.
int64_t gguf_context_length(const LlamaImpl& model) {
  int64_t length = model.context_length().value_or(0);
  for (int64_t layer = 0; layer < model.config().num_hidden_layers; ++layer) {
    length = std::min(length, window_of_layer(model.config(), layer).value_or(length));
  }
  const bool is_dynamic = RopeScaling(model.config()).type == RopeScaling::Type::Dynamic;
  return is_dynamic ? std::min(length, model.config().max_position_embeddings) : length;
}

void add_rope(const LlamaConfig& config, GgufWriter& file) {
  const std::string prefix = gguf_architecture(config) + ".rope.";
  const RopeScaling scaling(config);
  file.set_count(prefix + "dimension_count", head_size(config));
  file.set_number(prefix + "freq_base", config.rope_theta);
  const bool is_yarn = scaling.type == RopeScaling::Type::Yarn;
  const bool is_usual_yarn = scaling.fast_turns == 32 && scaling.slow_turns == 1 && scaling.truncates &&
                             std::abs(scaling.attention_factor - 1 - (0.1 * std::log(scaling.factor))) < 1e-9;
  if ((is_yarn && !is_usual_yarn) ||
      (scaling.type == RopeScaling::Type::Llama3 && gguf_architecture(config) != "llama")) {
    throw ModelError(fmt::format("GGUF cannot describe this model's rope_scaling: {}", config.rope_scaling.dump()));
  }
  if (is_yarn || scaling.type == RopeScaling::Type::Linear) {
    file.set_text(prefix + "scaling.type", is_yarn ? "yarn" : "linear");
    file.set_number(prefix + "scaling.factor", scaling.factor);
    file.set_count(prefix + "scaling.original_context_length", scaling.original_length);
  } else if (scaling.type == RopeScaling::Type::Llama3) {
    file.add_tensor("rope_freqs.weight", {head_size(config) / 2}, GgmlType::F32, [config] {
      return plain_rope_frequencies(config.rope_theta, head_size(config)) / scaled_rope_frequencies(config);
    });
  }
}

void add_sizes(const LlamaImpl& model, GgufWriter& file) {
  const LlamaConfig& config = model.config();
  const std::string prefix = gguf_architecture(config) + ".";
  for (const auto& [key, value] : std::map<std::string, int64_t>{{"vocab_size", config.vocab_size},
                                                                 {"context_length", gguf_context_length(model)},
                                                                 {"embedding_length", config.hidden_size},
                                                                 {"feed_forward_length", config.intermediate_size},
                                                                 {"block_count", config.num_hidden_layers},
                                                                 {"attention.head_count", config.num_attention_heads},
                                                                 {"attention.head_count_kv", key_value_heads(config)},
                                                                 {"attention.key_length", head_size(config)},
                                                                 {"attention.value_length", head_size(config)}}) {
    file.set_count(prefix + key, value);
  }
  file.set_number(prefix + "attention.layer_norm_rms_epsilon", config.rms_norm_eps);
}

/// Turns "model.layers.3.mlp.up_proj.weight" into "blk.3.ffn_up.weight".
std::string gguf_name(const std::string& name) {
  static const std::map<std::string, std::string> layers = {{"embed_tokens", "token_embd"},
                                                            {"norm", "output_norm"},
                                                            {"lm_head", "output"},
                                                            {"input_layernorm", "attn_norm"},
                                                            {"q_proj", "attn_q"},
                                                            {"k_proj", "attn_k"},
                                                            {"v_proj", "attn_v"},
                                                            {"o_proj", "attn_output"},
                                                            {"q_norm", "attn_q_norm"},
                                                            {"k_norm", "attn_k_norm"},
                                                            {"post_attention_layernorm", "ffn_norm"},
                                                            {"gate_proj", "ffn_gate"},
                                                            {"up_proj", "ffn_up"},
                                                            {"down_proj", "ffn_down"}};
  const std::vector<std::string> parts = split(name, ".");
  const auto layer = parts.size() > 1 ? layers.find(parts[parts.size() - 2]) : layers.end();
  if (layer == layers.end()) {
    throw ModelError(fmt::format("GGUF has no place for the weight '{}'", name));
  }
  return fmt::format("{}{}.{}", parts[1] == "layers" ? "blk." + parts[2] + "." : "", layer->second, parts.back());
}

void add_weights(const LlamaImpl& model, GgufType type, GgufWriter& file) {
  const auto weights = std::make_shared<const DeferredTensors>(dense_weights(model));
  const int64_t half = head_size(model.config()) / 2;
  for (const auto& [name, outline] : weights->outlines) {
    const std::string target = gguf_name(name);
    // llama.cpp's Llama rotates neighbouring features together, and not the two halves of a head.
    const bool interleaves =
        gguf_architecture(model.config()) == "llama" &&
        (target.find(".attn_q.") != std::string::npos || target.find(".attn_k.") != std::string::npos);
    const GgmlType of_matrices = type == GgufType::Q8_0 ? GgmlType::Q8_0 : GgmlType::F16;
    file.add_tensor(target, outline.sizes().vec(), outline.dim() == 2 ? of_matrices : GgmlType::F32, [=, own = name] {
      const at::Tensor values = (*weights)[own];
      return interleaves ? values.unflatten(0, {-1, 2, half}).transpose(1, 2).flatten(0, 2) : values;
    });
  }
}

GgufWriter describe_for_gguf(const LlamaImpl& model, const GgufOptions& options) {
  const LlamaConfig& config = model.config();
  if (config.hidden_act != "silu" && config.hidden_act != "swish") {
    throw ModelError(
        fmt::format("llama.cpp runs this architecture only with SiLU, but hidden_act is '{}'", config.hidden_act));
  }
  if ((config.model_type == "qwen2" && head_size(config) * config.num_attention_heads != config.hidden_size) ||
      (config.model_type == "qwen3" && config.attention_bias)) {
    throw ModelError("llama.cpp has no Qwen2 with a head_dim of its own, and no Qwen3 with an attention_bias");
  }
  GgufWriter file;
  file.set_text("general.architecture", gguf_architecture(config));
  file.set_text("general.name", options.name);
  file.set_count("general.file_type", options.type == GgufType::Q8_0 ? 7 : 1);
  file.set_count("general.quantization_version", 2);
  add_sizes(model, file);
  add_rope(config, file);
  add_gguf_tokenizer(model, file);
  add_weights(model, options.type, file);
  return file;
}

}  // namespace

void save_gguf(const LlamaImpl& model, const std::filesystem::path& path, const GgufOptions& options) {
  describe_for_gguf(model, options).save(path);
  if (const int64_t length = gguf_context_length(model); length < model.context_length()) {
    options.logger.warn(fmt::format(
        "the GGUF file's context is {} tokens, since llama.cpp lacks this model's sliding window or dynamic scaling",
        length));
  }
}

void check_gguf(const LlamaImpl& model) {
  describe_for_gguf(model, {});
}

}  // namespace stoker::models
