#pragma once

#include <stoker/models/llama.h>
#include <stoker/nn/adapters.h>

#include "models/tiny_models.h"

namespace stoker::test {

inline constexpr const char* kChatMl =
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}";

/// It has a token for each ASCII character, then "<|start|>" and "<|end|>".
inline models::Tokenizer ascii_chat_tokenizer(const std::string& chat_template = kChatMl) {
  nlohmann::json file = nlohmann::json::parse(R"({
    "added_tokens": [{"content": "<|start|>", "special": true}, {"content": "<|end|>", "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "model": {"type": "BPE", "merges": [], "vocab": {"\u010a": 0, "\u0120": 1}}, "decoder": {"type": "ByteLevel"}})");
  for (char letter = '!'; letter <= '~'; ++letter) {
    file["model"]["vocab"][std::string(1, letter)] = letter - '!' + 2;
  }
  const TempFolder folder;
  folder.write("tokenizer.json", file.dump());
  return models::Tokenizer::from_pretrained(folder.path()).with_chat_template(chat_template);
}

/// It has grouped queries, normed heads of their own size, and a sliding window in its second layer.
inline models::LlamaConfig tiny_llama_config() {
  return {.model_type = "qwen3",
          .vocab_size = 98,
          .hidden_size = 32,
          .intermediate_size = 40,
          .num_hidden_layers = 2,
          .num_attention_heads = 4,
          .num_key_value_heads = 2,
          .head_dim = 12,
          .initializer_range = 0.1,
          .sliding_window = 3,
          .layer_types = {"full_attention", "sliding_attention"}};
}

inline models::Llama tiny_llama(const models::LlamaConfig& config = tiny_llama_config()) {
  auto model = scrambled<models::Llama>(config);
  model->set_tokenizer(ascii_chat_tokenizer());
  return model;
}

/// The third row repeats the first, and the second starts as it does.
inline std::vector<Sample> labelled_sequences() {
  std::vector<Sample> samples;
  for (const at::Tensor& ids : {torch::tensor({2, 5, 6, 7, 8, 9, 3}), torch::tensor({2, 5, 6, 4, 3}),
                                torch::tensor({2, 5, 6, 7, 8, 9, 3}), torch::tensor({11, 12})}) {
    samples.push_back({{"input_ids", ids}, {"labels", ids.masked_fill(ids.eq(5), kIgnoreIndex)}});
  }
  return samples;
}

inline Batch padded(const std::vector<Sample>& samples, PaddingSide side = PaddingSide::Right) {
  Rng rng(0);
  return pad_collator({.padding_side = side})(samples, rng);
}

/// Packs two of those sequences into each row.
inline Batch packed_sequences() {
  const std::vector<Sample> samples = labelled_sequences();
  std::vector<Sample> rows;
  for (size_t i = 0; i < samples.size(); i += 2) {
    const auto both = [&](const char* name) { return at::cat({samples[i][name], samples[i + 1][name]}); };
    const auto positions = [&](size_t own) { return at::arange(samples[own]["labels"].size(0), at::kLong); };
    rows.push_back({{"input_ids", both("input_ids")},
                    {"labels", both("labels")},
                    {"position_ids", at::cat({positions(i), positions(i + 1)})}});
  }
  return padded(rows);
}

/// Returns the loss and the gradients of the trainable parameters, summed over the batches' labels.
inline TensorDict summed_gradients(models::Llama model, const std::vector<Batch>& batches) {
  model->zero_grad();
  at::Tensor total = at::zeros({});
  for (const Batch& batch : batches) {
    const ModelOutput output = model->forward(batch);
    const at::Tensor sum = output.loss * output.num_items.value_or(0);
    sum.backward();
    total += sum.detach().cpu();
  }
  TensorDict results = {{"loss", total}};
  for (const auto& parameter : model->named_parameters()) {
    if (parameter.value().requires_grad()) {
      results.set(parameter.key(), parameter.value().grad().to(at::kCPU, at::kFloat, false, /*copy=*/true));
    }
  }
  return results;
}

/// Gives the adapters values, so that both of their matrices get a gradient.
inline models::Llama with_busy_lora(models::Llama model) {
  add_lora(*model, {.rank = 3, .alpha = 5});
  set_seed(2);
  for (const at::Tensor& parameter : model->parameters()) {
    if (parameter.requires_grad()) {
      parameter.detach().normal_(0, 0.1);
    }
  }
  return model;
}

}  // namespace stoker::test
