#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <stoker/nn/attention_kind.h>
#include <stoker/nn/fused_attention.h>
#include <stoker/nn/hooks.h>

namespace stoker {

/// What one layer's attention is computed from. Each field means what it does to `scaled_dot_product_attention`.
struct Attention {
  /// Batch, head, position, feature.
  at::Tensor query{};
  /// The same. Its heads may be fewer, each serving a group of the query's.
  at::Tensor key{};
  /// True where a query may see a key, or numbers that are added to the scores. It may be undefined.
  at::Tensor mask{};
  bool is_causal = false;
  /// Unset is one over the root of the number of features.
  std::optional<double> scale{};
};

/// Batch, head, query, key: in float32, before dropout and with no gradient. A query that sees no key gets zeros.
at::Tensor attention_probabilities(const Attention& attention);

using AttentionHook = std::function<void(const Attention&)>;

/// Where a module offers its attention to be looked at. The module registers it as a child, calls it with what it is
/// about to attend with, and then runs whichever kernel it likes. Nothing is computed unless a hook asks.
class AttentionPointImpl : public torch::nn::Module {
 public:
  explicit AttentionPointImpl(AttentionKind kind = AttentionKind::Self) : kind_(kind) {}

  /// Hooks run without gradients, and not again when a backward pass recomputes the layer.
  HookHandle add_hook(AttentionHook hook);
  bool in_use() const;
  AttentionKind kind() const { return kind_; }

  void forward(const Attention& attention);
  /// For a module that is about to call `fused::attention`.
  void offer(const at::Tensor& query, const at::Tensor& key, const fused::AttentionOptions& options);
  bool is_serializable() const override { return false; }

 private:
  AttentionKind kind_;
  std::vector<std::weak_ptr<AttentionHook>> hooks_;
};
TORCH_MODULE(AttentionPoint);

/// The points of one kind under `root`, in module order: the first is layer 0.
std::vector<AttentionPoint> attention_points(const torch::nn::Module& root, AttentionKind kind = AttentionKind::Self);

}  // namespace stoker
