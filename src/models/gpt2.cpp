#include <algorithm>

#include <fmt/format.h>
#include <torch/nn/modules/container/modulelist.h>
#include <torch/nn/modules/embedding.h>

#include <stoker/core/error.h>
#include <stoker/models/gpt2.h>
#include <stoker/nn/module_model.h>
#include <stoker/optim/loss.h>

#include "core/range.h"
#include "models/gpt2_block.h"
#include "runtime/scopes.h"

namespace stoker::models {
namespace {

Gpt2Config validated(const Gpt2Config& config) {
  const Range size = Range::between(1, 1e8);
  size.check("GPT-2's vocab_size", config.vocab_size);
  size.check("GPT-2's context (n_positions)", config.n_positions);
  size.check("GPT-2's width (n_embd)", config.n_embd);
  size.check("GPT-2's layers (n_layer)", config.n_layer);
  size.check("GPT-2's heads (n_head)", config.n_head);
  for (const double dropout : {config.resid_pdrop, config.embd_pdrop, config.attn_pdrop}) {
    Range::below_one().check("GPT-2's dropout", dropout);
  }
  Range::above(0).check("GPT-2's layer_norm_epsilon", config.layer_norm_epsilon);
  Range::at_least(0).check("GPT-2's initializer_range", config.initializer_range);
  if (config.n_embd % config.n_head != 0) {
    throw ArgumentError(fmt::format("GPT-2's width (n_embd, {}) must be a multiple of its heads (n_head, {})",
                                    config.n_embd, config.n_head));
  }
  return config;
}

torch::nn::Embedding make_embedding(int64_t rows, const Gpt2Config& config) {
  const at::Tensor weight = torch::empty({rows, config.n_embd}).normal_(0, config.initializer_range);
  return std::make_shared<torch::nn::EmbeddingImpl>(torch::nn::EmbeddingOptions(rows, config.n_embd)._weight(weight));
}

/// A query sees the real tokens up to itself, and always itself, so that a row of padding has something to see.
at::Tensor causal_mask(const at::Tensor& attention_mask) {
  const at::Tensor position = at::arange(attention_mask.size(1), attention_mask.options().dtype(at::kLong));
  const at::Tensor query = position.unsqueeze(1);
  return attention_mask.ne(0).unsqueeze(1).logical_and(position.le(query)).logical_or(position.eq(query)).unsqueeze(1);
}

at::Tensor next_tokens(const Batch& batch) {
  const at::Tensor labels = batch.find("labels");
  if (batch.contains("shift_labels") || !labels.defined()) {
    return batch.find("shift_labels");
  }
  return at::constant_pad_nd(labels.slice(-1, 1), {0, 1}, kIgnoreIndex);
}

at::Tensor draw(const at::Tensor& logits, const SampleOptions& options) {
  if (options.temperature == 0) {
    return logits.argmax(-1, /*keepdim=*/true);
  }
  const auto [scores, tokens] = logits.topk(std::min(options.top_k.value_or(INT64_MAX), logits.size(-1)));
  const at::Tensor probabilities = (scores.cpu().to(at::kDouble) / options.temperature).softmax(-1);
  return tokens.gather(-1, probabilities.multinomial(1, /*replacement=*/true, options.generator).to(tokens.device()));
}

}  // namespace

class Gpt2Impl::Transformer : public torch::nn::Module {
 public:
  explicit Transformer(const Gpt2Config& config)
      : config_(config),
        wte_(register_module("wte", make_embedding(config.vocab_size, config))),
        wpe_(register_module("wpe", make_embedding(config.n_positions, config))),
        h_(register_module("h", torch::nn::ModuleList())),
        ln_f_(register_module("ln_f", gpt2_layer_norm(config))) {
    for (int64_t i = 0; i < config.n_layer; ++i) {
      h_->push_back(std::make_shared<Gpt2Block>(config));
    }
  }

  at::Tensor forward(const at::Tensor& ids, const at::Tensor& attention_mask) {
    if (ids.dim() != 2 || ids.size(1) < 1 || ids.size(1) > config_.n_positions) {
      throw DataError(
          fmt::format("GPT-2 needs input_ids of batch by length, with a length from 1 to {}, but they are {}",
                      config_.n_positions, describe(ids)));
    }
    const at::Tensor mask = attention_mask.defined() ? causal_mask(attention_mask) : at::Tensor();
    at::Tensor hidden =
        at::dropout(wte_(ids) + wpe_->weight.slice(0, 0, ids.size(1)), config_.embd_pdrop, is_training());
    for (const std::shared_ptr<Module>& block : *h_) {
      hidden = block->as<Gpt2Block>()->forward(hidden, mask);
    }
    return ln_f_(hidden);
  }

  at::Tensor logits(const at::Tensor& hidden) const { return at::linear(hidden, wte_->weight); }

 private:
  Gpt2Config config_;
  torch::nn::Embedding wte_;
  torch::nn::Embedding wpe_;
  torch::nn::ModuleList h_;
  torch::nn::LayerNorm ln_f_;
};

JsonObject Gpt2Config::to_json() const {
  return {{"architectures", std::vector<std::string>{"GPT2LMHeadModel"}},
          {"model_type", "gpt2"},
          {"bos_token_id", vocab_size - 1},
          {"eos_token_id", vocab_size - 1},
          {"activation_function", "gelu_new"},
          {"vocab_size", vocab_size},
          {"n_positions", n_positions},
          {"n_embd", n_embd},
          {"n_layer", n_layer},
          {"n_head", n_head},
          {"resid_pdrop", resid_pdrop},
          {"embd_pdrop", embd_pdrop},
          {"attn_pdrop", attn_pdrop},
          {"layer_norm_epsilon", layer_norm_epsilon},
          {"initializer_range", initializer_range}};
}

Gpt2Impl::Gpt2Impl(const Gpt2Config& config)
    : config_(validated(config)), transformer_(register_module("transformer", std::make_shared<Transformer>(config))) {}

ModelOutput Gpt2Impl::forward(const Batch& batch) {
  const at::Tensor logits =
      transformer_->logits(transformer_->forward(batch["input_ids"], batch.find("attention_mask")));
  const at::Tensor labels = next_tokens(batch);
  if (!labels.defined()) {
    return {.predictions = logits};
  }
  const LossValue value = cross_entropy(logits, labels);
  return {.loss = value.loss, .num_items = value.num_items, .predictions = logits, .labels = labels};
}

at::Tensor Gpt2Impl::sample(const at::Tensor& input_ids, const SampleOptions& options) {
  Range::at_least(0).check("max_new_tokens", options.max_new_tokens);
  Range::at_least(0).check("temperature", options.temperature);
  Range::at_least(1).check("top_k", options.top_k.value_or(1));
  const std::shared_ptr<Model> self = from_module(transformer_);
  const ScopeExit mode = evaluation_mode_scope(*self);
  const torch::NoGradGuard no_grad;
  at::Tensor ids = input_ids;
  for (int64_t i = 0; i < options.max_new_tokens; ++i) {
    const at::Tensor hidden = transformer_->forward(ids.slice(-1, -config_.n_positions), {});
    ids = at::cat({ids, draw(transformer_->logits(hidden.select(1, -1)), options)}, 1);
  }
  return ids;
}

}  // namespace stoker::models
