#include "models/llama/network.h"

#include <algorithm>

#include "models/llama/config.h"
#include "models/llama/sequences.h"

namespace stoker::models {
namespace {

Embedding llama_embedding(const LlamaConfig& config) {
  // Old files have a pad token of -1.
  const bool has_padding = config.pad_token_id >= 0 && config.pad_token_id < config.vocab_size;
  return {config.vocab_size,
          config.hidden_size,
          {.padding_idx = has_padding ? config.pad_token_id : std::nullopt,
           .init_std = config.initializer_range,
           .tied_output = config.tie_word_embeddings ? "lm_head" : ""}};
}

}  // namespace

LlamaNetwork::LlamaNetwork(torch::nn::Module& owner, const LlamaConfig& config)
    : key_heads_(key_value_heads(config)),
      rope_(config),
      embedding_(register_at(owner, "model.embed_tokens", llama_embedding(config))),
      stack_(register_at(owner, "model.layers", std::make_shared<BlockStack>())),
      norm_(register_at(owner, "model.norm",
                        LayerNorm(config.hidden_size, {.epsilon = config.rms_norm_eps, .is_rms = true}))) {
  for (int64_t layer = 0; layer < config.num_hidden_layers; ++layer) {
    stack_->add(blocks_.emplace_back(std::make_shared<LlamaBlock>(config, layer)));
  }
  if (!config.tie_word_embeddings) {
    head_ = owner.register_module("lm_head", Linear(config.hidden_size, config.vocab_size,
                                                    {.bias = false, .init_std = config.initializer_range}));
  }
}

bool LlamaNetwork::is_observed() const {
  return stack_->has_hooks() || std::ranges::any_of(blocks_, &LlamaBlock::is_observed);
}

at::Tensor LlamaNetwork::hidden_states(const TokenRange& range, const TokenInputs& inputs, bool may_be_packed,
                                       std::vector<fused::KeyValueCache>* caches) {
  // Hooks expect every token of every row, and so does a cache that takes its next tokens.
  const bool continues = caches != nullptr && !caches->empty();
  const Sequences sequences(inputs, may_be_packed,
                            /*shares_prefixes=*/inputs.ids.is_cpu() && !continues && !is_observed());
  const at::Tensor ids = sequences.from_batch(inputs.ids);
  range.check(ids_to_check(ids, inputs.ids), "input_ids");
  BlockInputs given = sequences.block_inputs();
  given.rotation = rope_.rotation_at(sequences.from_batch(inputs.positions));
  if (caches == nullptr) {
    return sequences.to_batch(stack_->forward(embedding_(ids), given));
  }
  while (caches->size() < blocks_.size()) {
    caches->emplace_back(key_heads_);
  }
  return sequences.to_batch(stack_->forward_with(
      embedding_(ids), given.layout,
      [&](size_t i, const at::Tensor& hidden) { return blocks_[i]->run(hidden, given, &(*caches)[i]); }));
}

at::Tensor LlamaNetwork::logits(const at::Tensor& hidden) {
  return head_ ? head_(norm_(hidden)) : embedding_->project(norm_(hidden));
}

LossValue LlamaNetwork::loss(const at::Tensor& hidden, const at::Tensor& labels) {
  return head_ ? head_->output_loss(norm_(hidden), labels) : embedding_->output_loss(norm_(hidden), labels);
}

}  // namespace stoker::models
