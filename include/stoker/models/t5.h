#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <torch/nn/pimpl.h>

#include <stoker/eval/generation.h>
#include <stoker/models/pretrained.h>

namespace stoker::models {

/// The fields have the names and defaults of T5's config.json, which are those of t5-small.
struct T5Config {
  int64_t vocab_size = 32128;
  int64_t d_model = 512;
  /// Sets the width of one attention head.
  int64_t d_kv = 64;
  int64_t d_ff = 2048;
  int64_t num_layers = 6;
  /// The default is `num_layers`.
  std::optional<int64_t> num_decoder_layers{};
  int64_t num_heads = 8;
  int64_t relative_attention_num_buckets = 32;
  int64_t relative_attention_max_distance = 128;
  double dropout_rate = 0.1;
  double layer_norm_epsilon = 1e-6;
  double initializer_factor = 1.0;
  /// Names an activation, with or without the prefix "gated-". Version 1.1 and Flan-T5 use "gated-gelu".
  std::string feed_forward_proj = "relu";
  /// The default is the activation in `feed_forward_proj`, where "gated-gelu" means "gelu_new".
  std::optional<std::string> dense_act_fn{};
  /// Ties the head to the token embedding. Version 1.1 and Flan-T5 have a separate head.
  bool tie_word_embeddings = true;
  /// Divides the head's input by the square root of `d_model`. The default is `tie_word_embeddings`.
  std::optional<bool> scale_decoder_outputs{};
  int64_t pad_token_id = 0;
  int64_t eos_token_id = 1;
  int64_t decoder_start_token_id = 0;

  /// Returns a config.json that `transformers` reads.
  JsonObject to_json() const;
  /// Returns the model's parameter count. It is a double, since sizes that are too large to build may overflow an
  /// integer.
  double num_parameters() const;
};

class T5Network;

/// Implements T5 with its language-model head, with the parameter names of `T5ForConditionalGeneration`.
class T5Impl : public LanguageModel {
 public:
  explicit T5Impl(const T5Config& config);

  /// Takes "input_ids" and optionally "attention_mask", both of shape [batch, length], and predicts logits. The decoder
  /// reads "decoder_input_ids", with an optional "decoder_attention_mask", or else "labels" shifted right. "labels"
  /// also give a loss. On the CPU, the positions after a row's last label that is not -100 are skipped, and their
  /// logits are 0.
  ModelOutput forward(const Batch& batch) override;

  /// Runs the encoder on "input_ids" and "attention_mask".
  std::unique_ptr<Decoder> start_decoding(const Batch& batch) override;
  std::vector<std::vector<int64_t>> start_tokens(const Batch& batch) const override;
  /// Returns the special tokens of the configuration, and what was loaded from generation_config.json or set below.
  GenerationOptions generation_defaults() const override;
  /// `save_pretrained` writes them to generation_config.json.
  void set_generation_defaults(GenerationOptions options) { generation_defaults_ = std::move(options); }

  void resize_token_embeddings(int64_t vocab_size) override;
  int64_t num_token_embeddings() const override { return config_.vocab_size; }

  const T5Config& config() const { return config_; }

 protected:
  JsonObject config_json() const override { return config_.to_json(); }
  std::map<std::string, std::string> other_files() const override;

 private:
  friend class T5;

  T5Config config_;
  GenerationOptions generation_defaults_;
  JsonObject other_generation_config_;  // Keeps the entries that only Python reads, to save them again.
  std::shared_ptr<T5Network> network_;
};

class T5 : public torch::nn::ModuleHolder<T5Impl> {
 public:
  using ModuleHolder::ModuleHolder;

  /// Loads from a folder, or else by name from `options.source`. The model is in float32, on the CPU and in evaluation
  /// mode.
  static T5 from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options = {});
};

}  // namespace stoker::models
