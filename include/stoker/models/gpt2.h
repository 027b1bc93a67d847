#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <ATen/core/Generator.h>
#include <torch/nn/pimpl.h>

#include <stoker/models/pretrained.h>

namespace stoker::models {

/// The names and defaults of GPT-2's config.json.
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
  /// The width of the feed-forward layers. Unset is four times `n_embd`.
  std::optional<int64_t> n_inner{};
  std::string activation_function = "gelu_new";

  /// A config.json that `transformers` reads.
  JsonObject to_json() const;
};

struct SampleOptions {
  int64_t max_new_tokens = 20;
  /// 0 always takes the likeliest token.
  double temperature = 1.0;
  std::optional<int64_t> top_k{};
  /// On the CPU. Unset draws from LibTorch's global generator.
  std::optional<at::Generator> generator{};
};

/// GPT-2 with its language-model head, under the parameter names and layouts of `GPT2LMHeadModel`.
/// The head is the token embedding, so it has no weight of its own.
class Gpt2Impl : public PretrainedModel {
 public:
  explicit Gpt2Impl(const Gpt2Config& config);

  /// Takes "input_ids" and optionally "attention_mask" and "position_ids", all batch by length, and predicts logits.
  /// For a loss, give "labels", which are shifted here, or "shift_labels", which hold each position's next token.
  ModelOutput forward(const Batch& batch) override;

  /// `input_ids` with sampled tokens added to each row. It runs in evaluation mode, and sees the last `n_positions`.
  at::Tensor sample(const at::Tensor& input_ids, const SampleOptions& options = {});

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

  /// From a folder, or else by name from `options.source`: in float32, on the CPU and in evaluation mode.
  static Gpt2 from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options = {});
};

}  // namespace stoker::models
