#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

namespace stoker {

/// Where the tokens of a padded batch are, so that layers can work on one list of tokens with no padding in it.
/// A copy is cheap.
class TokenLayout {
 public:
  /// No tokens.
  TokenLayout() = default;
  /// A batch with no padding.
  TokenLayout(int64_t rows, int64_t length, at::Device device = at::kCPU);
  /// From a mask of rows by length, which is 0 at padding. On the CPU the list leaves the padding out. Elsewhere,
  /// counting the tokens would wait for the device, so this is `with_padding`.
  explicit TokenLayout(const at::Tensor& attention_mask);
  /// The list holds every position, and attention masks the padding.
  static TokenLayout with_padding(const at::Tensor& attention_mask);

  /// From rows by length by anything to tokens by anything.
  at::Tensor pack(const at::Tensor& padded) const;
  /// The reverse, with zeros at the padding that was left out.
  at::Tensor unpack(const at::Tensor& tokens) const;
  /// Each token's place in its padded row.
  at::Tensor columns() const;

  int64_t rows() const { return rows_; }
  int64_t length() const { return length_; }
  int64_t num_tokens() const { return kept_.defined() ? kept_.size(0) : rows_ * length_; }
  /// Rows by length, and true at real tokens. It may be undefined where all are real.
  const at::Tensor& mask() const { return mask_; }
  /// Whether the list may hold padding.
  bool holds_padding() const { return mask_.defined() && !kept_.defined(); }

 private:
  int64_t rows_ = 0;
  int64_t length_ = 0;
  at::Device device_ = at::kCPU;
  at::Tensor mask_;
  at::Tensor kept_;  // Places in the flattened batch. Undefined keeps all.
};

}  // namespace stoker
