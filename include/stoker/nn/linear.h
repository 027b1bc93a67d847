#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>

#include <torch/nn/cloneable.h>
#include <torch/nn/pimpl.h>

#include <stoker/nn/fused.h>

// These layers support SVD compression and adapters. Call their `forward`, since code that reads `weight` bypasses
// both.
namespace stoker {

namespace detail {
class Adapter;
class Layer;
struct LayerAdapters {
  std::shared_ptr<Adapter> lora{};
  std::shared_ptr<Adapter> bottleneck{};
};
}  // namespace detail

/// Says which part of a block a layer belongs to, so that a pattern such as "self_attention" finds it in any model.
enum class LayerRole : uint8_t { Other, SelfAttention, CrossAttention, FeedForward };

struct LinearOptions {
  bool bias = true;
  /// Stores `weight` as [inputs, outputs], as GPT-2's `Conv1D` does.
  bool transposed = false;
  /// If this is set, the weight is drawn from a normal distribution and the bias is zero. Otherwise they are
  /// initialised as in `torch::nn::Linear`.
  std::optional<double> init_std{};
  LayerRole role = LayerRole::Other;
  /// Set this on the output projection of an attention or feed-forward block, where a bottleneck adapter goes.
  bool ends_block = false;
  /// Patterns can match this word, such as "encoder" or "decoder", when the layer's name does not contain it.
  std::string group{};
};

/// Replaces `torch::nn::Linear`, and has the same parameter names.
class LinearImpl : public torch::nn::Cloneable<LinearImpl> {
 public:
  LinearImpl(int64_t in_features, int64_t out_features, LinearOptions options = {});

  at::Tensor forward(const at::Tensor& input) { return activated(input, Activation::None); }
  /// Computes `forward` and the activation in one pass.
  at::Tensor activated(const at::Tensor& input, Activation activation);
  /// Returns the cross-entropy of `forward` against class indices. Without adapters, it never holds all the logits.
  LossValue output_loss(const at::Tensor& input, const at::Tensor& labels);

  int64_t in_features() const { return in_features_; }
  int64_t out_features() const { return out_features_; }
  const LinearOptions& options() const { return options_; }
  /// Returns nothing while the layer is dense.
  std::optional<int64_t> svd_rank() const;

  void reset() override;
  void pretty_print(std::ostream& stream) const override;

  /// The weight is undefined while the layer is compressed.
  at::Tensor weight;
  at::Tensor bias;

 private:
  friend detail::Layer;
  void register_own_parameters();
  bool has_narrow_weight() const;
  /// Returns the dense weight as [outputs, inputs].
  at::Tensor matrix() const { return options_.transposed ? weight.t() : weight; }
  at::Tensor without_adapters(const at::Tensor& input, Activation activation) const;
  at::Tensor with_lora(const at::Tensor& input) const;

  int64_t in_features_;
  int64_t out_features_;
  LinearOptions options_;
  at::Tensor svd_down_;
  at::Tensor svd_up_;
  std::optional<double> svd_energy_;
  at::Tensor weight_scale_;     // It is defined while the weight is quantised.
  bool widens_weight_ = false;  // A 16-bit weight is then only storage, and the layer computes in its input's dtype.
  detail::LayerAdapters adapters_;
};

class Linear : public torch::nn::ModuleHolder<LinearImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
      : ModuleHolder(std::make_shared<LinearImpl>(in_features, out_features, options)) {}
};

struct EmbeddingOptions {
  /// This row starts at zero, and lookups give it no gradient.
  std::optional<int64_t> padding_idx{};
  double init_std = 1.0;
  /// `project` needs this. It is the tied output layer's full name in the Python model, such as "lm_head".
  std::string tied_output{};
  /// This means the same as in `LinearOptions`.
  std::string group{};
};

/// Replaces `torch::nn::Embedding`. The pattern "embeddings" matches it.
class EmbeddingImpl : public torch::nn::Cloneable<EmbeddingImpl> {
 public:
  EmbeddingImpl(int64_t num_embeddings, int64_t embedding_dim, EmbeddingOptions options = {});

  at::Tensor forward(const at::Tensor& indices);
  /// Applies the tied output layer, which scores every embedding. LoRA changes both uses, so that it can be merged.
  at::Tensor project(const at::Tensor& hidden);
  /// Returns the cross-entropy of `project`, as `LinearImpl::output_loss` does.
  LossValue output_loss(const at::Tensor& hidden, const at::Tensor& labels);

  int64_t num_embeddings() const { return num_embeddings_; }
  int64_t embedding_dim() const { return embedding_dim_; }
  const EmbeddingOptions& options() const { return options_; }

  void reset() override;
  void pretty_print(std::ostream& stream) const override;

  at::Tensor weight;

 private:
  friend detail::Layer;
  bool has_narrow_weight() const;

  int64_t num_embeddings_;
  int64_t embedding_dim_;
  EmbeddingOptions options_;
  bool widens_weight_ = false;  // Lookups in a 16-bit weight then give float32.
  detail::LayerAdapters adapters_;
};

class Embedding : public torch::nn::ModuleHolder<EmbeddingImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
      : ModuleHolder(std::make_shared<EmbeddingImpl>(num_embeddings, embedding_dim, options)) {}
};

}  // namespace stoker
