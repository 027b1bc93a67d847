#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <stoker/nn/token_layout.h>

namespace stoker::fused {

struct AttentionOptions {
  int64_t heads = 1;
  /// This is the layout of the queries.
  TokenLayout layout{};
  /// This is the layout of the keys and values. The default is `layout`.
  std::optional<TokenLayout> key_layout{};
  bool is_causal = false;
  double dropout = 0.0;
  /// The default is 1 / sqrt(head size).
  std::optional<double> scale{};
  /// The bias is [heads, query length, key length], and is added to every row's scores. It may be undefined.
  at::Tensor bias{};
  /// With fewer heads for the keys and values, each serves a group of neighbouring query heads (GQA).
  std::optional<int64_t> key_value_heads{};
  /// In causal attention, a query then sees only this many keys, its own included.
  std::optional<int64_t> sliding_window{};
};

/// Computes multi-head attention within each row of a batch. The inputs and the result are [tokens, heads * head size].
/// A query that sees no key gets zeros.
at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const AttentionOptions& options);

struct CachedAttentionOptions {
  /// The default is 1 / sqrt(head size).
  std::optional<double> scale{};
  /// The bias is [heads, `length()`], and is added to every row's scores. It may be undefined.
  at::Tensor bias{};
  /// The query may have a multiple of the cache's heads, as in grouped-query attention.
  std::optional<int64_t> query_heads{};
  /// The query then sees only this many of its row's last tokens.
  std::optional<int64_t> sliding_window{};
};

/// Holds one layer's keys and values during autoregressive generation. It has no gradient.
class KeyValueCache {
 public:
  /// Creates an empty cache, for a decoder without a prompt.
  explicit KeyValueCache(int64_t heads);
  /// Starts with a prompt's keys and values, or with an encoder's for cross-attention. Both are [tokens, features].
  KeyValueCache(int64_t heads, const at::Tensor& key, const at::Tensor& value, const TokenLayout& layout);
  KeyValueCache(KeyValueCache&& other) noexcept;
  KeyValueCache& operator=(KeyValueCache&& other) noexcept;
  ~KeyValueCache();

  /// Appends one token to each row. Both tensors are [rows, features].
  void append(const at::Tensor& key, const at::Tensor& value);
  /// Attends from one query in each row to all of that row's cached tokens.
  at::Tensor attend(const at::Tensor& query, const CachedAttentionOptions& options = {}) const;
  /// Makes row `i` continue from row `rows[i]`, as beam search needs. Rows may be repeated or dropped.
  void select(const at::Tensor& rows);
  /// Returns the initial layout's length plus the number of `append` calls.
  int64_t length() const;

  class Store;

 private:
  int64_t heads_;
  std::unique_ptr<Store> store_;
};

}  // namespace stoker::fused
