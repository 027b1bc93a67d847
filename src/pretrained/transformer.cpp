#include "pretrained/transformer.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/nn/recompute.h>

#include "core/messages/text.h"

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
          .positions =
              positions.defined() ? positions : at::arange(ids.size(1), ids.options().dtype(at::kLong)).expand_as(ids)};
}

TokenLayout TokenInputs::layout(bool skips_padding) const {
  if (!attention_mask.defined()) {
    return {ids.size(0), ids.size(1), ids.device()};
  }
  return skips_padding ? TokenLayout(attention_mask) : TokenLayout::with_padding(attention_mask);
}

AttentionHeads::AttentionHeads(torch::nn::Module& owner, int64_t heads, double dropout, AttentionKind kind)
    : point_(owner.register_module("hook_attention", AttentionPoint(kind))), heads_(heads), dropout_(dropout) {}

at::Tensor AttentionHeads::attend(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                  fused::AttentionOptions options) {
  options.heads = heads_;
  options.dropout = dropout_in(*point_, dropout_);  // The point is the owner's child, and so shares its mode.
  point_->offer(query, key, options);
  return fused::attention(query, key, value, options);
}

void BlockStack::add(const std::shared_ptr<TransformerBlock>& block) {
  register_module(std::to_string(blocks_.size()), block);
  blocks_.emplace_back(block, block->register_module("hook_output", HookPoint()));
}

at::Tensor BlockStack::forward(const at::Tensor& embedded, const BlockInputs& inputs) {
  return forward_with(embedded, inputs.layout, [&](size_t block, const at::Tensor& hidden) {
    return recompute_if_enabled(
        [own = blocks_[block].first, inputs](const at::Tensor& input) { return own->forward(input, inputs); }, hidden);
  });
}

at::Tensor BlockStack::forward_with(const at::Tensor& embedded, const TokenLayout& layout,
                                    const std::function<at::Tensor(size_t block, const at::Tensor& hidden)>& run) {
  const auto through = [&](HookPoint& point, const at::Tensor& tokens) {
    return point->in_use() ? layout.pack(point->forward(layout.unpack(tokens))) : tokens;
  };
  at::Tensor hidden = through(input_, embedded);
  for (size_t block = 0; block < blocks_.size(); ++block) {
    hidden = through(blocks_[block].second, run(block, hidden));
  }
  return hidden;
}

bool BlockStack::has_hooks() const {
  return input_->in_use() || std::ranges::any_of(blocks_, [](const auto& block) { return block.second->in_use(); });
}

Activation find_activation(const std::string& name, std::string_view setting) {
  const std::map<std::string, Activation> known = {
      {"gelu", Activation::Gelu},         {"gelu_fast", Activation::GeluTanh},
      {"gelu_new", Activation::GeluTanh}, {"gelu_pytorch_tanh", Activation::GeluTanh},
      {"relu", Activation::Relu},         {"silu", Activation::Silu},
      {"swish", Activation::Silu}};
  if (const auto found = known.find(name); found != known.end()) {
    return found->second;
  }
  std::string names;
  for (const auto& entry : known) {
    names += (names.empty() ? "" : ", ") + entry.first;
  }
  throw ArgumentError(fmt::format("{} is '{}', which is not supported; these are: {}", setting, shorten(name), names));
}

torch::nn::Module& add_level(torch::nn::Module& parent, const std::string& name) {
  return *parent.register_module(name, std::make_shared<torch::nn::Module>());
}

torch::nn::Module& level_at(torch::nn::Module& parent, std::string_view path) {
  torch::nn::Module* level = &parent;
  for (const std::string& name : split(path, ".")) {
    const auto children = level->named_children();
    level = children.contains(name) ? children[name].get() : &add_level(*level, name);
  }
  return *level;
}

}  // namespace stoker::models
