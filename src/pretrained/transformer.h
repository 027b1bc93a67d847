#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <torch/nn/module.h>

#include <stoker/core/tensor_dict.h>
#include <stoker/nn/attention.h>
#include <stoker/nn/hooks.h>
#include <stoker/nn/layer_norm.h>

#include "kernels/rotary.h"

// Every transformer here is built from these parts.
namespace stoker::models {

/// Holds a batch's tokens, as [rows, length]. Only `ids` and `positions` are always defined.
struct TokenInputs {
  at::Tensor ids{};
  at::Tensor attention_mask{};
  at::Tensor type_ids{};
  at::Tensor positions{};

  /// Leaves the padding out where `skips_padding`, and otherwise only masks it.
  TokenLayout layout(bool skips_padding = true) const;
};

/// Returns the ids to check before a lookup of `packed`. On an accelerator that is the whole field, with its padding,
/// since the host has a copy only of that, and a captured graph looks the padding up too.
inline at::Tensor ids_to_check(const at::Tensor& packed, const at::Tensor& field) {
  return packed.is_cpu() ? packed : field;
}

/// Throws a `DataError` that names `model` where the shapes do not fit.
TokenInputs read_token_inputs(const Batch& batch, std::string_view model, int64_t max_length);

/// Every block of a stack receives these along with its tokens.
struct BlockInputs {
  TokenLayout layout{};
  /// This is added to the self-attention scores. It may be undefined.
  at::Tensor bias{};
  /// A decoder's cross-attention reads these: the encoder's tokens and their layout.
  at::Tensor memory{};
  TokenLayout memory_layout{};
  fused::Rotation rotation{};
  /// If rows share tokens, this lays out all that each row sees, and `key_sources` gives each one's place in `layout`.
  std::optional<TokenLayout> key_layout{};
  at::Tensor key_sources{};
};

/// Computes multi-head attention without the projections, which differ from model to model.
class AttentionHeads {
 public:
  /// Gives `owner` the attention point "hook_attention".
  AttentionHeads(torch::nn::Module& owner, int64_t heads, double dropout, AttentionKind kind = AttentionKind::Self);

  /// Each tensor, and the result, is [tokens, features]. It sets the heads and the dropout of `options`.
  at::Tensor attend(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                    fused::AttentionOptions options);
  int64_t count() const { return heads_; }
  bool is_observed() const { return point_->in_use(); }

 private:
  AttentionPoint point_;
  int64_t heads_;
  double dropout_;
};

class TransformerBlock : public torch::nn::Module {
 public:
  /// `hidden` and the result are [tokens, features].
  virtual at::Tensor forward(const at::Tensor& hidden, const BlockInputs& inputs) = 0;
};

/// Holds blocks under the names "0", "1" and so on, with the hook points "hook_input" and "<block>.hook_output". Hooks
/// see the tokens in padded rows.
class BlockStack : public torch::nn::Module {
 public:
  BlockStack() : input_(register_module("hook_input", HookPoint())) {}

  void add(const std::shared_ptr<TransformerBlock>& block);
  at::Tensor forward(const at::Tensor& embedded, const BlockInputs& inputs);
  /// Works like `forward`, but calls `run` in place of each block's `forward`, for a generation step.
  at::Tensor forward_with(const at::Tensor& embedded, const TokenLayout& layout,
                          const std::function<at::Tensor(size_t block, const at::Tensor& hidden)>& run);
  bool has_hooks() const;

 private:
  HookPoint input_;
  std::vector<std::pair<std::shared_ptr<TransformerBlock>, HookPoint>> blocks_;
};

/// Finds an activation by its name in `transformers`. `setting` names the entry of config.json in the `ArgumentError`.
Activation find_activation(const std::string& name, std::string_view setting);

/// Returns `probability` where `module` is training, and otherwise 0.
inline double dropout_in(const torch::nn::Module& module, double probability) {
  return module.is_training() ? probability : 0;
}

/// Adds an empty child of `parent`, for a level that a parameter's name has in `transformers`.
torch::nn::Module& add_level(torch::nn::Module& parent, const std::string& name);
/// Returns the module at a dotted `path`, and adds the levels that are not there yet.
torch::nn::Module& level_at(torch::nn::Module& parent, std::string_view path);

/// Registers `module` under a dotted `path`.
template <class Holder>
Holder register_at(torch::nn::Module& parent, std::string_view path, Holder module) {
  const size_t start = path.rfind('.') + 1;
  level_at(parent, path.substr(0, start)).register_module(std::string(path.substr(start)), module);
  return module;
}

}  // namespace stoker::models
