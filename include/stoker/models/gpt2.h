#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <torch/nn/pimpl.h>

#include <stoker/eval/generation.h>
#include <stoker/models/pretrained.h>

namespace stoker::models {

/// The fields have the names and defaults of GPT-2's config.json.
struct Gpt2Config {
  int64_t vocab_size = 50257;
  int64_t n_positions = 1024;
  int64_t n_embd = 768;
  int64_t n_layer = 12;
  int64_t n_head = 12;
  double resid_pdrop = 0.1;
  double embd_pdrop = 0.1;
  double attn_pdrop = 0.1;
  double layer_norm_epsilon = 1e-5;
  double initializer_range = 0.02;
  /// Sets the width of the feed-forward layers. The default is four times `n_embd`.
  std::optional<int64_t> n_inner{};
  std::string activation_function = "gelu_new";
  /// This token ends a generated sequence.
  std::optional<int64_t> eos_token_id{};

  /// Returns a config.json that `transformers` reads.
  JsonObject to_json() const;
  /// Returns the model's parameter count. It is a double, since sizes that are too large to build may overflow an
  /// integer.
  double num_parameters() const;
};

/// Implements GPT-2 with its language-model head, with the parameter names and layouts of `GPT2LMHeadModel`. The head
/// is tied to the token embedding, so it has no weight of its own.
class Gpt2Impl : public LanguageModel {
 public:
  explicit Gpt2Impl(const Gpt2Config& config);

  /// Takes "input_ids" and optionally "attention_mask" and "position_ids", all of shape [batch, length], and predicts
  /// logits. For a loss, give "labels", which are shifted here, or "shift_labels", which hold each position's next
  /// token.
  ModelOutput forward(const Batch& batch) override;

  /// The prompts are "input_ids", with an optional "attention_mask" for padding on either side. A row that outgrows
  /// `n_positions` sees its last `n_positions` tokens, and then costs a whole forward pass for each token.
  std::unique_ptr<Decoder> start_decoding(const Batch& batch) override;
  std::vector<std::vector<int64_t>> start_tokens(const Batch& batch) const override;
  GenerationOptions generation_defaults() const override;

  void resize_token_embeddings(int64_t vocab_size) override;
  int64_t num_token_embeddings() const override { return config_.vocab_size; }
  std::optional<int64_t> context_length() const override { return config_.n_positions; }

  const Gpt2Config& config() const { return config_; }

 protected:
  JsonObject config_json() const override { return config_.to_json(); }

 private:
  class Transformer;

  Gpt2Config config_;
  std::shared_ptr<Transformer> transformer_;
};

class Gpt2 : public torch::nn::ModuleHolder<Gpt2Impl> {
 public:
  using ModuleHolder::ModuleHolder;

  /// Loads from a folder, or else by name from `options.source`. The model is in float32, on the CPU and in evaluation
  /// mode.
  static Gpt2 from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options = {});
};

}  // namespace stoker::models
