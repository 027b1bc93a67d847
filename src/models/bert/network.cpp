#include "models/bert/network.h"

#include "models/bert/block.h"
#include "models/bert/config.h"

namespace stoker::models {
namespace {

Embedding bert_embedding(const BertConfig& config, int64_t rows, std::optional<int64_t> padding = std::nullopt) {
  return {rows, config.hidden_size, {.padding_idx = padding, .init_std = config.initializer_range}};
}

}  // namespace

BertNetwork::BertNetwork(torch::nn::Module& owner, const BertConfig& config, bool has_pooler)
    : title_(variant_of(config).title),
      max_length_(config.context_length()),
      dropout_(config.hidden_dropout_prob),
      position_padding_(variant_of(config).is_roberta() ? config.pad_token_id : std::nullopt),
      words_(register_at(owner, "embeddings.word_embeddings",
                         bert_embedding(config, config.vocab_size, config.pad_token_id))),
      positions_(register_at(owner, "embeddings.position_embeddings",
                             bert_embedding(config, config.max_position_embeddings, position_padding_))) {
  const bool is_distilled = variant_of(config).is_distilled();
  if (!is_distilled) {
    types_ = register_at(owner, "embeddings.token_type_embeddings", bert_embedding(config, config.type_vocab_size));
  }
  norm_ = register_at(owner, "embeddings.LayerNorm", LayerNorm(config.hidden_size, {.epsilon = config.layer_norm_eps}));
  layers_ = register_at(owner, is_distilled ? "transformer.layer" : "encoder.layer", std::make_shared<BlockStack>());
  if (has_pooler) {
    pooler = register_at(owner, "pooler.dense",
                         Linear(config.hidden_size, config.hidden_size, {.init_std = config.initializer_range}));
  }
  for (int64_t i = 0; i < config.num_hidden_layers; ++i) {
    layers_->add(std::make_shared<BertBlock>(config));
  }
}

TokenInputs BertNetwork::read_inputs(const Batch& batch) const {
  TokenInputs inputs = read_token_inputs(batch, title_, max_length_);
  if (position_padding_ && !batch.contains("position_ids")) {
    const at::Tensor is_real = inputs.ids.ne(*position_padding_);
    inputs.positions = (is_real.cumsum(1) * is_real) + *position_padding_;
  }
  return inputs;
}

at::Tensor BertNetwork::forward(const TokenRange& range, const TokenInputs& inputs, const TokenLayout& layout) {
  const at::Tensor ids = layout.pack(inputs.ids);
  const at::Tensor positions = layout.pack(inputs.positions);
  range.check(ids_to_check(ids, inputs.ids), "input_ids");
  check_have_rows(ids_to_check(positions, inputs.positions), "position_ids", positions_->num_embeddings(),
                  "BERT's max_position_embeddings");
  at::Tensor sum = words_(ids);
  if (types_) {
    const at::Tensor types = inputs.type_ids.defined() ? layout.pack(inputs.type_ids) : at::zeros_like(ids);
    check_have_rows(ids_to_check(types, inputs.type_ids), "token_type_ids", types_->num_embeddings(),
                    "BERT's type_vocab_size");
    sum = sum + types_(types);
  }
  sum = sum + positions_(positions);
  return layers_->forward(fused::dropout(norm_(sum), dropout_in(*norm_, dropout_)), {.layout = layout});
}

}  // namespace stoker::models
