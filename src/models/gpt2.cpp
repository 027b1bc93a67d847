#include <stoker/core/error.h>
#include <stoker/models/gpt2.h>
#include <stoker/nn/linear.h>
#include <stoker/optim/loss.h>

#include "models/causal_decoder.h"
#include "models/causal_labels.h"
#include "models/gpt2_block.h"
#include "models/gpt2_config.h"
#include "models/pretrained_loader.h"
#include "models/resize_tokens.h"
#include "models/token_range.h"
#include "runtime/device/host_copies.h"

namespace stoker::models {
namespace {

/// Returns whether no label is predicted from padding, which may then be left out.
bool counts_only_real_tokens(const TokenInputs& inputs, const Batch& batch) {
  const at::Tensor counted = counted_labels(batch);
  if (!inputs.attention_mask.defined() || !counted.defined()) {
    return true;
  }
  const at::Tensor mask = host_copy_of(inputs.attention_mask);
  const at::Tensor labels = next_tokens(batch, host_copy_of(counted));
  return mask.defined() && labels.defined() && labels.sizes() == mask.sizes() &&
         !labels.ne(kIgnoreIndex).logical_and(mask.eq(0)).any().item<bool>();
}

}  // namespace

class Gpt2Impl::Transformer : public torch::nn::Module {
 public:
  explicit Transformer(const Gpt2Config& config)
      : heads_(config.n_head),
        dropout_(config.embd_pdrop),
        wte_(register_module("wte", Embedding(config.vocab_size, config.n_embd,
                                              {.init_std = config.initializer_range, .tied_output = "lm_head"}))),
        wpe_(register_module("wpe",
                             Embedding(config.n_positions, config.n_embd, {.init_std = config.initializer_range}))),
        h_(register_module("h", std::make_shared<BlockStack>())),
        ln_f_(register_module("ln_f", LayerNorm(config.n_embd, {.epsilon = config.layer_norm_epsilon}))) {
    for (int64_t i = 0; i < config.n_layer; ++i) {
      h_->add(blocks_.emplace_back(std::make_shared<Gpt2Block>(config)));
    }
  }

  /// Returns the packed tokens' hidden states, and their layout.
  std::pair<at::Tensor, TokenLayout> forward(const TokenRange& range, const Batch& batch) {
    const TokenInputs inputs = read_token_inputs(batch, "GPT-2", wpe_->num_embeddings());
    const TokenLayout layout = inputs.layout(/*skips_padding=*/counts_only_real_tokens(inputs, batch));
    return {ln_f_(h_->forward(embed(range, inputs, layout), {.layout = layout})), layout};
  }

  at::Tensor next_logits(const TokenRange& range, const TokenInputs& inputs,
                         std::vector<fused::KeyValueCache>& caches) {
    while (caches.size() < blocks_.size()) {
      caches.emplace_back(heads_);
    }
    const TokenLayout layout = inputs.layout();
    const at::Tensor last = h_->forward_with(
        embed(range, inputs, layout), layout,
        [&](size_t i, const at::Tensor& hidden) { return blocks_[i]->forward_cached(hidden, layout, caches[i]); });
    return logits(ln_f_(layout.unpack(last).select(1, -1).contiguous()));
  }

  at::Tensor logits(const at::Tensor& hidden) { return wte_->project(hidden); }
  LossValue loss(const at::Tensor& hidden, const at::Tensor& labels) { return wte_->output_loss(hidden, labels); }

 private:
  at::Tensor embed(const TokenRange& range, const TokenInputs& inputs, const TokenLayout& layout) {
    const at::Tensor ids = layout.pack(inputs.ids);
    range.check(ids_to_check(ids, inputs.ids), "input_ids");
    const at::Tensor positions = layout.pack(inputs.positions);
    check_have_rows(ids_to_check(positions, inputs.positions), "position_ids", wpe_->num_embeddings(),
                    "GPT-2's n_positions");
    const at::Tensor tokens = wte_(ids);
    return fused::dropout(tokens + wpe_(positions), dropout_in(*this, dropout_));
  }

  int64_t heads_;
  double dropout_;
  Embedding wte_;
  Embedding wpe_;
  std::shared_ptr<BlockStack> h_;
  std::vector<std::shared_ptr<Gpt2Block>> blocks_;
  LayerNorm ln_f_;
};

Gpt2Impl::Gpt2Impl(const Gpt2Config& config)
    : config_(validated(config)), transformer_(register_module("transformer", std::make_shared<Transformer>(config))) {}

ModelOutput Gpt2Impl::forward(const Batch& batch) {
  const TokenRange range("GPT-2", *this, config_.vocab_size);
  const auto [hidden, layout] = transformer_->forward(range, batch);
  const at::Tensor counted = counted_labels(batch);
  range.check(counted, "labels");
  const at::Tensor labels = next_tokens(batch, counted);
  if (labels.defined() && skips_logits()) {
    // The CPU's loss leaves the padding out by itself.
    const bool stays_packed = !hidden.is_cpu() && layout.num_tokens() < layout.rows() * layout.length();
    return stoker::detail::to_output(stays_packed ? transformer_->loss(hidden, layout.pack(labels))
                                                  : transformer_->loss(layout.unpack(hidden), labels));
  }
  const at::Tensor logits = transformer_->logits(layout.unpack(hidden));
  if (!labels.defined()) {
    return {.predictions = logits};
  }
  const LossValue value = cross_entropy(logits, labels);
  return {.loss = value.loss, .num_items = value.num_items, .predictions = logits, .labels = labels};
}

std::unique_ptr<Decoder> Gpt2Impl::start_decoding(const Batch& batch) {
  const TokenRange range("GPT-2", *this, config_.vocab_size);
  return causal_decoder(std::bind_front(&Transformer::next_logits, transformer_, range), batch, config_.n_positions);
}

std::vector<std::vector<int64_t>> Gpt2Impl::start_tokens(const Batch& batch) const {
  return read_prompts(batch);
}

GenerationOptions Gpt2Impl::generation_defaults() const {
  // A small model's config.json often keeps the end token of the full vocabulary.
  const bool has_end = config_.eos_token_id >= 0 && config_.eos_token_id < config_.vocab_size;
  return {.eos_token_id = has_end ? config_.eos_token_id : std::nullopt};
}

void Gpt2Impl::resize_token_embeddings(int64_t vocab_size) {
  Gpt2Config resized = config_;
  resized.vocab_size = vocab_size;
  resize_token_layers(*this, {"transformer.wte"}, validated(resized).vocab_size);
  config_ = resized;
}

Gpt2 Gpt2::from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options) {
  if (!options.labels.empty()) {
    throw ArgumentError("labels were given for GPT-2, which has a language-model head and no labels");
  }
  PretrainedLoader loader(folder_or_name, {"gpt2"}, options);
  Gpt2 model(nullptr);
  loader.build([&](ConfigReader& reader) { model = Gpt2(read_gpt2_config(reader)); });
  TensorDict weights = loader.read_weights(*model, "transformer");
  loader.fold_tied_head(weights, "transformer.wte.weight");
  loader.fill(*model, weights, model->config().initializer_range);
  loader.warn_of_missing_rows(TokenRange("GPT-2", *model, model->config().vocab_size));
  return model;
}

}  // namespace stoker::models
