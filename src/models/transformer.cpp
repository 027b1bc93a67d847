#include "models/transformer.h"

#include <map>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/nn/recompute.h>

#include "core/text.h"

namespace stoker::models {

TokenInputs read_token_inputs(const Batch& batch, std::string_view model, int64_t max_length) {
  const at::Tensor& ids = batch["input_ids"];
  if (ids.dim() != 2 || ids.size(1) < 1 || ids.size(1) > max_length) {
    throw DataError(fmt::format("{} needs input_ids of batch by length, with a length from 1 to {}, but they are {}",
                                model, max_length, describe(ids)));
  }
  const auto beside_ids = [&](std::string_view name) {
    at::Tensor field = batch.find(name);
    if (field.defined() && field.sizes() != ids.sizes()) {
      throw DataError(fmt::format("{} needs {} in the shape of input_ids, {}, but it is {}", model, name, describe(ids),
                                  describe(field)));
    }
    return field;
  };
  const at::Tensor positions = beside_ids("position_ids");
  return {.ids = ids,
          .attention_mask = beside_ids("attention_mask"),
          .type_ids = beside_ids("token_type_ids"),
          .positions = positions.defined() ? positions : at::arange(ids.size(1), ids.options().dtype(at::kLong))};
}

AttentionMask AttentionMask::bidirectional(const at::Tensor& attention_mask) {
  return {.visible = attention_mask.defined() ? attention_mask.ne(0).unsqueeze(1).unsqueeze(1) : at::Tensor()};
}

AttentionMask AttentionMask::causal(const at::Tensor& attention_mask) {
  if (!attention_mask.defined()) {
    return {.is_causal = true};
  }
  // A query sees the real tokens up to itself, and always itself, so that a row of padding has something to see.
  const at::Tensor key = at::arange(attention_mask.size(1), attention_mask.options().dtype(at::kLong));
  const at::Tensor query = key.unsqueeze(1);
  return {.visible =
              attention_mask.ne(0).unsqueeze(1).logical_and(key.le(query)).logical_or(key.eq(query)).unsqueeze(1)};
}

AttentionHeads::AttentionHeads(torch::nn::Module& owner, int64_t heads, double dropout)
    : point_(owner.register_module("hook_attention", AttentionPoint())), heads_(heads), dropout_(dropout) {}

at::Tensor AttentionHeads::attend(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                  const AttentionMask& mask) {
  const auto by_head = [&](const at::Tensor& tensor) { return tensor.unflatten(2, {heads_, -1}).transpose(1, 2); };
  const Attention attention{
      .query = by_head(query), .key = by_head(key), .mask = mask.visible, .is_causal = mask.is_causal};
  point_->forward(attention);
  // The point is the owner's child, and so shares its mode.
  const double dropout = point_->is_training() ? dropout_ : 0.0;
  return at::scaled_dot_product_attention(attention.query, attention.key, by_head(value),
                                          mask.visible.defined() ? std::optional(mask.visible) : std::nullopt, dropout,
                                          mask.is_causal)
      .transpose(1, 2)
      .flatten(2);
}

void BlockStack::add(const std::shared_ptr<TransformerBlock>& block) {
  register_module(std::to_string(blocks_.size()), block);
  blocks_.emplace_back(block, block->register_module("hook_output", HookPoint()));
}

at::Tensor BlockStack::forward(const at::Tensor& embedded, const AttentionMask& mask) {
  at::Tensor hidden = input_->forward(embedded);
  for (auto& [block, output] : blocks_) {
    hidden = recompute_if_enabled([own = block, mask](const at::Tensor& input) { return own->forward(input, mask); },
                                  hidden);
    hidden = output->forward(hidden);
  }
  return hidden;
}

Activation find_activation(const std::string& name, std::string_view setting) {
  const Activation tanh_gelu = [](const at::Tensor& x) { return at::gelu(x, "tanh"); };
  const Activation silu = [](const at::Tensor& x) { return at::silu(x); };
  const std::map<std::string, Activation> known = {{"gelu", [](const at::Tensor& x) { return at::gelu(x); }},
                                                   {"gelu_fast", tanh_gelu},
                                                   {"gelu_new", tanh_gelu},
                                                   {"gelu_pytorch_tanh", tanh_gelu},
                                                   {"relu", [](const at::Tensor& x) { return at::relu(x); }},
                                                   {"silu", silu},
                                                   {"swish", silu}};
  if (const auto found = known.find(name); found != known.end()) {
    return found->second;
  }
  std::string names;
  for (const auto& entry : known) {
    names += (names.empty() ? "" : ", ") + entry.first;
  }
  throw ArgumentError(fmt::format("{} is '{}', which is not supported; these are: {}", setting, shorten(name), names));
}

torch::nn::LayerNorm make_layer_norm(int64_t width, double epsilon) {
  return torch::nn::LayerNorm(torch::nn::LayerNormOptions({width}).eps(epsilon));
}

torch::nn::Module& add_level(torch::nn::Module& parent, const std::string& name) {
  return *parent.register_module(name, std::make_shared<torch::nn::Module>());
}

}  // namespace stoker::models
