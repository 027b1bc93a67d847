#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <stoker/nn/token_layout.h>

namespace stoker::fused {

struct AttentionOptions {
  int64_t heads = 1;
  /// Of the queries.
  TokenLayout layout{};
  /// Of the keys and values. Unset is `layout`.
  std::optional<TokenLayout> key_layout{};
  bool is_causal = false;
  double dropout = 0.0;
  /// Unset is one over the root of a head's width.
  std::optional<double> scale{};
  /// Heads by query column by key column, added to every row's scores. It may be undefined.
  at::Tensor bias{};
};

/// Multi-head attention within each row of a batch. Each tensor, and the result, is tokens by the features of all
/// heads. A query that sees no key gets zeros.
at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const AttentionOptions& options);

struct CachedAttentionOptions {
  /// Unset is one over the root of a head's width.
  std::optional<double> scale{};
  /// Heads by `length()`, added to every row's scores. It may be undefined.
  at::Tensor bias{};
};

/// One layer's keys and values while tokens are generated one at a time. It has no gradient.
class KeyValueCache {
 public:
  /// Empty, for a decoder that starts from nothing.
  explicit KeyValueCache(int64_t heads);
  /// Starts with a prompt's, or with an encoder's for cross-attention. Both are tokens by features.
  KeyValueCache(int64_t heads, const at::Tensor& key, const at::Tensor& value, const TokenLayout& layout);
  KeyValueCache(KeyValueCache&& other) noexcept;
  KeyValueCache& operator=(KeyValueCache&& other) noexcept;
  ~KeyValueCache();

  /// Adds one token to each row. Both are rows by features.
  void append(const at::Tensor& key, const at::Tensor& value);
  /// One query a row, against all that the row holds.
  at::Tensor attend(const at::Tensor& query, const CachedAttentionOptions& options = {}) const;
  /// Makes row `i` go on from row `rows[i]`. Rows may be repeated or dropped.
  void select(const at::Tensor& rows);
  /// The first layout's length, and one for each `append`.
  int64_t length() const;

  class Store;

 private:
  int64_t heads_;
  std::unique_ptr<Store> store_;
};

}  // namespace stoker::fused
