#include <algorithm>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/models/gpt2.h>
#include <stoker/nn/linear.h>
#include <stoker/nn/module_model.h>
#include <stoker/optim/loss.h>

#include "core/range.h"
#include "models/gpt2_block.h"
#include "models/gpt2_config.h"
#include "models/pretrained_loader.h"
#include "runtime/scopes.h"

namespace stoker::models {
namespace {

at::Tensor next_tokens(const Batch& batch) {
  const at::Tensor labels = batch.find("labels");
  if (batch.contains("shift_labels") || !labels.defined()) {
    return batch.find("shift_labels");
  }
  return at::constant_pad_nd(labels.slice(-1, 1), {0, 1}, kIgnoreIndex);
}

/// Whether no label is predicted from padding, which may then be left out.
bool counts_only_real_tokens(const TokenInputs& inputs, const at::Tensor& labels) {
  const at::Tensor& mask = inputs.attention_mask;
  if (!mask.defined() || !labels.defined()) {
    return true;
  }
  return mask.is_cpu() && labels.sizes() == mask.sizes() &&
         !labels.ne(kIgnoreIndex).logical_and(mask.eq(0)).any().item<bool>();
}

at::Tensor draw(const at::Tensor& logits, const SampleOptions& options) {
  if (options.temperature == 0) {
    return logits.argmax(-1, /*keepdim=*/true);
  }
  const auto [scores, tokens] = logits.topk(std::min(options.top_k.value_or(INT64_MAX), logits.size(-1)));
  const at::Tensor probabilities = (scores.cpu().to(at::kDouble) / options.temperature).softmax(-1);
  return tokens.gather(-1, probabilities.multinomial(1, /*replacement=*/true, options.generator).to(tokens.device()));
}

/// A file may hold the tied weight under either of its names, or under both.
void fold_head_into_embedding(TensorDict& weights, const std::string& model) {
  const at::Tensor head = weights.find("lm_head.weight");
  const at::Tensor embedding = weights.find("transformer.wte.weight");
  if (!head.defined()) {
    return;
  }
  if (embedding.defined() && !embedding.equal(head.to(embedding.scalar_type()))) {
    throw ModelError(
        fmt::format("'{}' has an lm_head that is not tied to its embedding, which is not supported", model));
  }
  weights.erase("lm_head.weight");
  weights.set("transformer.wte.weight", head);
}

}  // namespace

class Gpt2Impl::Transformer : public torch::nn::Module {
 public:
  explicit Transformer(const Gpt2Config& config)
      : dropout_(config.embd_pdrop),
        wte_(register_module("wte", Embedding(config.vocab_size, config.n_embd,
                                              {.init_std = config.initializer_range, .tied_output = "lm_head"}))),
        wpe_(register_module("wpe",
                             Embedding(config.n_positions, config.n_embd, {.init_std = config.initializer_range}))),
        h_(register_module("h", std::make_shared<BlockStack>())),
        ln_f_(register_module("ln_f", LayerNorm(config.n_embd, {.epsilon = config.layer_norm_epsilon}))) {
    for (int64_t i = 0; i < config.n_layer; ++i) {
      h_->add(std::make_shared<Gpt2Block>(config));
    }
  }

  at::Tensor forward(const Batch& batch) {
    const TokenInputs inputs = read_token_inputs(batch, "GPT-2", wpe_->num_embeddings());
    const TokenLayout layout = inputs.layout(/*skips_padding=*/counts_only_real_tokens(inputs, next_tokens(batch)));
    const at::Tensor tokens = wte_(layout.pack(inputs.ids));
    const at::Tensor embedded =
        fused::dropout(tokens + wpe_(layout.pack(inputs.positions)), dropout_in(*this, dropout_));
    return layout.unpack(ln_f_(h_->forward(embedded, {.layout = layout})));
  }

  at::Tensor logits(const at::Tensor& hidden) { return wte_->project(hidden); }

 private:
  double dropout_;
  Embedding wte_;
  Embedding wpe_;
  std::shared_ptr<BlockStack> h_;
  LayerNorm ln_f_;
};

Gpt2Impl::Gpt2Impl(const Gpt2Config& config)
    : config_(validated(config)), transformer_(register_module("transformer", std::make_shared<Transformer>(config))) {}

ModelOutput Gpt2Impl::forward(const Batch& batch) {
  const at::Tensor logits = transformer_->logits(transformer_->forward(batch));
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
    const at::Tensor hidden = transformer_->forward({{"input_ids", ids.slice(-1, -config_.n_positions)}});
    ids = at::cat({ids, draw(transformer_->logits(hidden.select(1, -1)), options)}, 1);
  }
  return ids;
}

Gpt2 Gpt2::from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options) {
  if (!options.labels.empty()) {
    throw ArgumentError("labels were given for GPT-2, which has a language-model head and no labels");
  }
  PretrainedLoader loader(folder_or_name, "gpt2", options);
  Gpt2 model(nullptr);
  loader.build([&](ConfigReader& reader) { model = Gpt2(read_gpt2_config(reader)); });
  TensorDict weights = loader.read_weights(*model, "transformer");
  fold_head_into_embedding(weights, folder_or_name);
  loader.fill(*model, weights, model->config().initializer_range);
  return model;
}

}  // namespace stoker::models
