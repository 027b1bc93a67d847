#include "models/llama/block.h"

#include "kernels/gate.h"
#include "models/llama/config.h"

namespace stoker::models {
namespace {

Linear attention_input(const LlamaConfig& config, int64_t heads) {
  return {config.hidden_size,
          heads * head_size(config),
          {.bias = config.attention_bias || config.model_type == "qwen2",
           .init_std = config.initializer_range,
           .role = LayerRole::SelfAttention}};
}

Linear attention_output(const LlamaConfig& config) {
  return {config.num_attention_heads * head_size(config),
          config.hidden_size,
          {.bias = config.attention_bias,
           .init_std = config.initializer_range,
           .role = LayerRole::SelfAttention,
           .ends_block = true}};
}

Linear feed_forward_layer(const LlamaConfig& config, bool is_output) {
  return {is_output ? config.intermediate_size : config.hidden_size,
          is_output ? config.hidden_size : config.intermediate_size,
          {.bias = config.mlp_bias,
           .init_std = config.initializer_range,
           .role = LayerRole::FeedForward,
           .ends_block = is_output}};
}

LayerNorm rms_norm_of(const LlamaConfig& config, int64_t width) {
  return {width, {.epsilon = config.rms_norm_eps, .is_rms = true}};
}

/// `norm` may be empty.
at::Tensor with_normed_heads(LayerNorm& norm, const at::Tensor& tokens) {
  return norm ? norm(tokens.unflatten(1, {-1, norm->weight.size(0)})).flatten(1).to(tokens.scalar_type()) : tokens;
}

}  // namespace

LlamaBlock::LlamaBlock(const LlamaConfig& config, int64_t layer)
    : key_heads_(key_value_heads(config)),
      window_(window_of_layer(config, layer)),
      activation_(find_activation(config.hidden_act, "hidden_act")),
      query_(register_at(*this, "self_attn.q_proj", attention_input(config, config.num_attention_heads))),
      key_(register_at(*this, "self_attn.k_proj", attention_input(config, key_heads_))),
      value_(register_at(*this, "self_attn.v_proj", attention_input(config, key_heads_))),
      heads_(level_at(*this, "self_attn"), config.num_attention_heads, config.attention_dropout),
      output_(register_at(*this, "self_attn.o_proj", attention_output(config))),
      gate_(register_at(*this, "mlp.gate_proj", feed_forward_layer(config, /*is_output=*/false))),
      up_(register_at(*this, "mlp.up_proj", feed_forward_layer(config, /*is_output=*/false))),
      down_(register_at(*this, "mlp.down_proj", feed_forward_layer(config, /*is_output=*/true))),
      input_norm_(register_module("input_layernorm", rms_norm_of(config, config.hidden_size))),
      inner_norm_(register_module("post_attention_layernorm", rms_norm_of(config, config.hidden_size))) {
  if (config.model_type == "qwen3") {
    query_norm_ = register_at(*this, "self_attn.q_norm", rms_norm_of(config, head_size(config)));
    key_norm_ = register_at(*this, "self_attn.k_norm", rms_norm_of(config, head_size(config)));
  }
}

at::Tensor LlamaBlock::attend(const at::Tensor& hidden, const BlockInputs& inputs, fused::KeyValueCache* cache) {
  const at::Tensor query = fused::rotate(with_normed_heads(query_norm_, query_(hidden)), inputs.rotation);
  at::Tensor key = fused::rotate(with_normed_heads(key_norm_, key_(hidden)), inputs.rotation);
  at::Tensor value = value_(hidden);
  if (cache != nullptr && cache->length() > 0) {
    cache->append(key, value);
    return cache->attend(query, {.query_heads = heads_.count(), .sliding_window = window_});
  }
  if (inputs.key_layout) {
    key = key.index_select(0, inputs.key_sources);
    value = value.index_select(0, inputs.key_sources);
  }
  if (cache != nullptr) {
    *cache = fused::KeyValueCache(key_heads_, key, value, inputs.key_layout.value_or(inputs.layout));
  }
  return heads_.attend(query, key, value,
                       {.layout = inputs.layout,
                        .key_layout = inputs.key_layout,
                        .is_causal = true,
                        .key_value_heads = key_heads_,
                        .sliding_window = window_});
}

at::Tensor LlamaBlock::run(const at::Tensor& hidden, const BlockInputs& inputs, fused::KeyValueCache* cache) {
  const at::Tensor attended = hidden + output_(attend(input_norm_(hidden), inputs, cache));
  const at::Tensor normed = inner_norm_(attended);
  // The order is fixed, which that of function arguments is not, since an adapter's dropout draws random numbers.
  const at::Tensor gate = gate_(normed);
  return attended + down_(fused::gated(gate, up_(normed), activation_));
}

}  // namespace stoker::models
