#include "models/bert/block.h"

#include <algorithm>
#include <array>

#include "kernels/weight_casts.h"
#include "models/bert/config.h"

namespace stoker::models {
namespace {

Linear bert_input_layer(const BertConfig& config, int64_t outputs, LayerRole role) {
  return {config.hidden_size, outputs, {.init_std = config.initializer_range, .role = role}};
}

Linear bert_output_layer(const BertConfig& config, int64_t inputs, LayerRole role) {
  return {inputs, config.hidden_size, {.init_std = config.initializer_range, .role = role, .ends_block = true}};
}

LayerNorm bert_norm(const BertConfig& config) {
  return {config.hidden_size, {.epsilon = config.layer_norm_eps}};
}

}  // namespace

/// DistilBERT has the same layers under other names.
struct BertBlock::Names {
  const char* heads = "attention.self";
  const char* query = "attention.self.query";
  const char* key = "attention.self.key";
  const char* value = "attention.self.value";
  const char* attention_output = "attention.output.dense";
  const char* attention_norm = "attention.output.LayerNorm";
  const char* intermediate = "intermediate.dense";
  const char* output = "output.dense";
  const char* output_norm = "output.LayerNorm";

  static Names of(const BertConfig& config) {
    if (!variant_of(config).is_distilled()) {
      return {};
    }
    return {"attention",     "attention.q_lin", "attention.k_lin", "attention.v_lin",  "attention.out_lin",
            "sa_layer_norm", "ffn.lin1",        "ffn.lin2",        "output_layer_norm"};
  }
};

BertBlock::BertBlock(const BertConfig& config) : BertBlock(config, Names::of(config)) {}

BertBlock::BertBlock(const BertConfig& config, const Names& names)
    : activation_(find_activation(config.hidden_act, "BERT's hidden_act")),
      dropout_(config.hidden_dropout_prob),
      attention_output_dropout_(variant_of(config).is_distilled() ? 0 : dropout_),
      query_(register_at(*this, names.query, bert_input_layer(config, config.hidden_size, LayerRole::SelfAttention))),
      key_(register_at(*this, names.key, bert_input_layer(config, config.hidden_size, LayerRole::SelfAttention))),
      value_(register_at(*this, names.value, bert_input_layer(config, config.hidden_size, LayerRole::SelfAttention))),
      heads_(level_at(*this, names.heads), config.num_attention_heads, config.attention_probs_dropout_prob),
      attention_output_(register_at(*this, names.attention_output,
                                    bert_output_layer(config, config.hidden_size, LayerRole::SelfAttention))),
      attention_norm_(register_at(*this, names.attention_norm, bert_norm(config))),
      intermediate_(register_at(*this, names.intermediate,
                                bert_input_layer(config, config.intermediate_size, LayerRole::FeedForward))),
      output_(register_at(*this, names.output,
                          bert_output_layer(config, config.intermediate_size, LayerRole::FeedForward))),
      output_norm_(register_at(*this, names.output_norm, bert_norm(config))) {}

at::Tensor BertBlock::forward(const at::Tensor& hidden, const BlockInputs& inputs) {
  const at::Tensor attended =
      attention_norm_->add_and_normalize(attention_output_(attend(hidden, inputs)), hidden, attention_output_dropout_);
  return output_norm_->add_and_normalize(output_(intermediate_->activated(attended, activation_)), attended, dropout_);
}

at::Tensor BertBlock::attend(const at::Tensor& hidden, const BlockInputs& inputs) {
  if (!hidden.is_cpu() && can_join_projections()) {
    const auto joined = [](const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
      return at::cat({autocast_weight(query), autocast_weight(key), autocast_weight(value)});
    };
    const at::Tensor weight = joined(query_->weight, key_->weight, value_->weight);
    const at::Tensor bias = joined(query_->bias, key_->bias, value_->bias);
    const std::vector<at::Tensor> qkv = fused::linear(hidden, weight, bias).chunk(3, 1);
    return heads_.attend(qkv[0], qkv[1], qkv[2], {.layout = inputs.layout});
  }
  // These run in a fixed order, which function arguments do not have, since an adapter's dropout draws random
  // numbers.
  const at::Tensor query = query_(hidden);
  const at::Tensor key = key_(hidden);
  return heads_.attend(query, key, value_(hidden), {.layout = inputs.layout});
}

/// A layer that is compressed, or has adapters as its children, must run its own `forward`.
bool BertBlock::can_join_projections() const {
  return std::ranges::all_of(std::array{query_.get(), key_.get(), value_.get()},
                             [](const LinearImpl* layer) { return !layer->svd_rank() && layer->children().empty(); });
}

}  // namespace stoker::models
