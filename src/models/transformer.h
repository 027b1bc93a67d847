#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <torch/nn/module.h>
#include <torch/nn/modules/normalization.h>

#include <stoker/core/tensor_dict.h>
#include <stoker/nn/attention.h>
#include <stoker/nn/hooks.h>

// The parts that every transformer here is made of.
namespace stoker::models {

/// A batch's tokens. Only `ids` and `positions` are always defined.
struct TokenInputs {
  at::Tensor ids{};
  at::Tensor attention_mask{};
  at::Tensor type_ids{};
  at::Tensor positions{};
};

/// Throws a `DataError` that names `model` where the shapes do not fit.
TokenInputs read_token_inputs(const Batch& batch, std::string_view model, int64_t max_length);

/// Which keys each query sees.
struct AttentionMask {
  /// True where it does. Undefined sees all that `is_causal` allows.
  at::Tensor visible{};
  bool is_causal = false;

  /// Both take a batch's "attention_mask", which may be undefined.
  static AttentionMask bidirectional(const at::Tensor& attention_mask);
  static AttentionMask causal(const at::Tensor& attention_mask);
};

/// Multi-head attention between its projections, which differ from model to model.
class AttentionHeads {
 public:
  /// Gives `owner` the attention point "hook_attention".
  AttentionHeads(torch::nn::Module& owner, int64_t heads, double dropout);

  /// Each tensor, and the result, is batch by position by feature.
  at::Tensor attend(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value, const AttentionMask& mask);

 private:
  AttentionPoint point_;
  int64_t heads_;
  double dropout_;
};

class TransformerBlock : public torch::nn::Module {
 public:
  virtual at::Tensor forward(const at::Tensor& hidden, const AttentionMask& mask) = 0;
};

/// Blocks under the names "0", "1" and so on, with the hook points "hook_input" and "<block>.hook_output".
class BlockStack : public torch::nn::Module {
 public:
  BlockStack() : input_(register_module("hook_input", HookPoint())) {}

  void add(const std::shared_ptr<TransformerBlock>& block);
  at::Tensor forward(const at::Tensor& embedded, const AttentionMask& mask);

 private:
  HookPoint input_;
  std::vector<std::pair<std::shared_ptr<TransformerBlock>, HookPoint>> blocks_;
};

using Activation = at::Tensor (*)(const at::Tensor&);
/// By its name in `transformers`. `setting` names the entry of config.json in the `ArgumentError`.
Activation find_activation(const std::string& name, std::string_view setting);

torch::nn::LayerNorm make_layer_norm(int64_t width, double epsilon);
/// An empty child of `parent`, for a level that a parameter's name has in `transformers`.
torch::nn::Module& add_level(torch::nn::Module& parent, const std::string& name);

}  // namespace stoker::models
