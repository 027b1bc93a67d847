#include "models/gpt2_block.h"

#include <cmath>

namespace stoker::models {
namespace {

/// Smaller for the layers that write to the residual stream, so that its variance does not grow with depth.
double residual_deviation(const Gpt2Config& config) {
  return config.initializer_range / std::sqrt(2.0 * static_cast<double>(config.n_layer));
}

}  // namespace

/// A linear layer whose weight is inputs by outputs, the transpose of `torch::nn::Linear`'s, as GPT-2 stores it.
class Gpt2Block::Conv1d : public torch::nn::Module {
 public:
  Conv1d(int64_t inputs, int64_t outputs, double deviation)
      : weight_(register_parameter("weight", torch::empty({inputs, outputs}).normal_(0, deviation))),
        bias_(register_parameter("bias", torch::zeros({outputs}))) {}

  at::Tensor forward(const at::Tensor& input) const {
    return at::addmm(bias_, input.flatten(0, 1), weight_).unflatten(0, {input.size(0), input.size(1)});
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
};

class Gpt2Block::Attention : public torch::nn::Module {
 public:
  explicit Attention(const Gpt2Config& config)
      : config_(config),
        c_attn_(register_module("c_attn",
                                std::make_shared<Conv1d>(config.n_embd, 3 * config.n_embd, config.initializer_range))),
        c_proj_(register_module("c_proj",
                                std::make_shared<Conv1d>(config.n_embd, config.n_embd, residual_deviation(config)))) {}

  at::Tensor forward(const at::Tensor& hidden, const at::Tensor& mask) {
    // Each of the three is batch, position, head, feature.
    const std::vector<at::Tensor> qkv = c_attn_->forward(hidden).unflatten(2, {3, config_.n_head, -1}).unbind(2);
    const at::Tensor mixed = at::scaled_dot_product_attention(
        qkv[0].transpose(1, 2), qkv[1].transpose(1, 2), qkv[2].transpose(1, 2),
        mask.defined() ? std::optional(mask) : std::nullopt, is_training() ? config_.attn_pdrop : 0.0,
        /*is_causal=*/!mask.defined());
    return at::dropout(c_proj_->forward(mixed.transpose(1, 2).flatten(2)), config_.resid_pdrop, is_training());
  }

 private:
  Gpt2Config config_;
  std::shared_ptr<Conv1d> c_attn_;
  std::shared_ptr<Conv1d> c_proj_;
};

class Gpt2Block::FeedForward : public torch::nn::Module {
 public:
  explicit FeedForward(const Gpt2Config& config)
      : dropout_(config.resid_pdrop),
        c_fc_(register_module("c_fc",
                              std::make_shared<Conv1d>(config.n_embd, 4 * config.n_embd, config.initializer_range))),
        c_proj_(register_module(
            "c_proj", std::make_shared<Conv1d>(4 * config.n_embd, config.n_embd, residual_deviation(config)))) {}

  at::Tensor forward(const at::Tensor& hidden) {
    return at::dropout(c_proj_->forward(at::gelu(c_fc_->forward(hidden), "tanh")), dropout_, is_training());
  }

 private:
  double dropout_;
  std::shared_ptr<Conv1d> c_fc_;
  std::shared_ptr<Conv1d> c_proj_;
};

torch::nn::LayerNorm gpt2_layer_norm(const Gpt2Config& config) {
  return torch::nn::LayerNorm(torch::nn::LayerNormOptions({config.n_embd}).eps(config.layer_norm_epsilon));
}

Gpt2Block::Gpt2Block(const Gpt2Config& config)
    : ln_1_(register_module("ln_1", gpt2_layer_norm(config))),
      attn_(register_module("attn", std::make_shared<Attention>(config))),
      ln_2_(register_module("ln_2", gpt2_layer_norm(config))),
      mlp_(register_module("mlp", std::make_shared<FeedForward>(config))) {}

at::Tensor Gpt2Block::forward(const at::Tensor& hidden, const at::Tensor& mask) {
  const at::Tensor attended = hidden + attn_->forward(ln_1_(hidden), mask);
  return attended + mlp_->forward(ln_2_(attended));
}

}  // namespace stoker::models
