#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <torch/nn/pimpl.h>

#include <stoker/models/pretrained.h>

namespace stoker::models {

/// The fields have the names and defaults of Llama's config.json.
struct LlamaConfig {
  /// This is "llama", "mistral", "qwen2" or "qwen3". Qwen2 has biases on its queries, keys and values, and Qwen3 norms
  /// each head of its queries and keys.
  std::string model_type = "llama";
  int64_t vocab_size = 32000;
  int64_t hidden_size = 4096;
  int64_t intermediate_size = 11008;
  int64_t num_hidden_layers = 32;
  int64_t num_attention_heads = 32;
  /// The default is `num_attention_heads`. Fewer give grouped-query attention.
  std::optional<int64_t> num_key_value_heads{};
  /// The default is `hidden_size / num_attention_heads`.
  std::optional<int64_t> head_dim{};
  std::string hidden_act = "silu";
  int64_t max_position_embeddings = 2048;
  double initializer_range = 0.02;
  double rms_norm_eps = 1e-6;
  double attention_dropout = 0.0;
  bool attention_bias = false;
  bool mlp_bias = false;
  bool tie_word_embeddings = false;
  double rope_theta = 10000.0;
  /// Its "rope_type" is "linear", "dynamic", "yarn" or "llama3", as in `{{"rope_type", "linear"}, {"factor", 2.0}}`.
  JsonObject rope_scaling{};
  /// A token then attends to only this many, itself included. It is for Mistral and Qwen.
  std::optional<int64_t> sliding_window{};
  /// Says for each layer of a Qwen whether it has "sliding_attention" or "full_attention". By default, all slide.
  std::vector<std::string> layer_types{};
  std::optional<int64_t> bos_token_id{};
  /// Each of these tokens ends a generated sequence.
  std::vector<int64_t> eos_token_id{};
  /// Lookups give this token's embedding no gradient.
  std::optional<int64_t> pad_token_id{};

  /// Returns a config.json that `transformers` reads.
  JsonObject to_json() const;
  /// It is a double, since sizes that are too large to build may overflow an integer.
  double num_parameters() const;
};

class LlamaNetwork;

/// Implements Llama, Mistral, Qwen2 and Qwen3 with their language-model head, under the parameter names of
/// `LlamaForCausalLM`. Matrices that were loaded in 16 or 8 bits are widened as they are used.
class LlamaImpl : public LanguageModel {
 public:
  explicit LlamaImpl(const LlamaConfig& config);

  /// Takes "input_ids" and optionally "attention_mask" and "position_ids", all of shape [batch, length], and predicts
  /// logits, which are 0 at padding. For a loss, give "labels", which are shifted here, or "shift_labels". Wherever the
  /// position does not rise, a packed row starts a new sequence, which sees nothing before it.
  ModelOutput forward(const Batch& batch) override;

  /// The prompts are "input_ids", with an optional "attention_mask" for padding on either side.
  std::unique_ptr<Decoder> start_decoding(const Batch& batch) override;
  std::vector<std::vector<int64_t>> start_tokens(const Batch& batch) const override;
  /// Returns the special tokens of the configuration, and what was loaded from generation_config.json or set below.
  GenerationOptions generation_defaults() const override;
  /// `save_pretrained` writes them to generation_config.json.
  void set_generation_defaults(GenerationOptions options) { generation_defaults_ = std::move(options); }

  void resize_token_embeddings(int64_t vocab_size) override;
  int64_t num_token_embeddings() const override { return config_.vocab_size; }
  std::optional<int64_t> context_length() const override;

  const LlamaConfig& config() const { return config_; }

 protected:
  JsonObject config_json() const override { return config_.to_json(); }
  std::map<std::string, std::string> other_files() const override;

 private:
  friend class Llama;

  LlamaConfig config_;
  GenerationOptions generation_defaults_;
  JsonObject other_generation_config_;  // Keeps the entries that only Python reads, to save them again.
  std::shared_ptr<LlamaNetwork> network_;
};

class Llama : public torch::nn::ModuleHolder<LlamaImpl> {
 public:
  using ModuleHolder::ModuleHolder;

  /// Loads from a folder, or else by name from `options.source`, one tensor at a time. The model is on the CPU and in
  /// evaluation mode, and its matrices have the file's dtype unless `options` says otherwise.
  static Llama from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options = {});
};

}  // namespace stoker::models
