#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <stoker/nn/attention.h>

namespace stoker {

struct AttentionCaptureOptions {
  /// Unset is all of them.
  std::optional<std::vector<int64_t>> layers{};
  AttentionKind kind = AttentionKind::Self;
};

/// Collects the attention of the forward pass that follows, and changes no result. A module with attention points is
/// read through those. For any other, it watches this thread for `MultiheadAttention` and
/// `scaled_dot_product_attention`, and numbers the layers as they run. Keep it in a local variable.
class AttentionCapture {
 public:
  explicit AttentionCapture(const torch::nn::Module& module, const AttentionCaptureOptions& options = {});
  AttentionCapture(const AttentionCapture&) = delete;
  AttentionCapture& operator=(const AttentionCapture&) = delete;
  ~AttentionCapture();

  /// Each layer's, as batch, head, query, key. Throws where a layer that was asked for does not exist.
  std::map<int64_t, at::Tensor> probabilities() const;

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace stoker
