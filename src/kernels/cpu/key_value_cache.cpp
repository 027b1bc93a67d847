#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "kernels/cache_store.h"
#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

/// A token stays where it was first stored, and each row lists its own tokens, so beams share their past.
class LinkedCacheStore final : public KeyValueCache::Store {
 public:
  LinkedCacheStore(int64_t heads, const at::Tensor& key, const at::Tensor& value, const TokenLayout& layout)
      : heads_(heads), rows_(static_cast<size_t>(layout.rows())) {
    const at::Tensor mask = contiguous(layout.mask());
    const bool* is_real = mask.defined() ? mask.const_data_ptr<bool>() : nullptr;
    const auto [keys, values] = keep(key, value);
    for (int64_t place = 0, token = 0; place < layout.rows() * layout.length(); ++place) {
      const bool counts = is_real == nullptr || is_real[place];
      if (counts) {
        rows_[static_cast<size_t>(place / layout.length())].push_back(
            {keys[token], values[token], place % layout.length()});
      }
      token += counts || layout.holds_padding() ? 1 : 0;
    }
  }

  void append(const at::Tensor& key, const at::Tensor& value) override {
    const auto [keys, values] = keep(key, value);
    for (int64_t row = 0; row < rows; ++row) {
      rows_[static_cast<size_t>(row)].push_back({keys[row], values[row], length});
    }
  }

  at::Tensor attend(const at::Tensor& query, const CachedAttentionOptions& options) const override {
    const at::Tensor queries = as_floats(query);
    const at::Tensor bias = options.bias.defined() ? as_floats(options.bias) : at::Tensor();
    const at::Tensor output = empty_floats(query.sizes());
    const simd::Rows from{floats_of(queries), query.size(1)};
    const simd::OutputRows to{mutable_floats_of(output), query.size(1)};
    const int64_t heads = options.query_heads.value_or(heads_);
    const int64_t width = features / heads_;
    const int64_t first_column = length - options.sliding_window.value_or(length);
    for_each_row(rows, threads_for(length * query.numel()), [&](int64_t row, int64_t /*part*/) {
      const std::vector<simd::CachedToken>& tokens = rows_[static_cast<size_t>(row)];
      const auto hidden =
          std::ranges::lower_bound(tokens, first_column, {}, &simd::CachedToken::column) - tokens.begin();
      cpu_kernels().attend_cached({.heads = heads,
                                   .group = heads / heads_,
                                   .width = width,
                                   .query = from[row],
                                   .tokens = tokens.data() + hidden,
                                   .num_tokens = std::ssize(tokens) - hidden,
                                   .scale = static_cast<float>(options.scale.value_or(1 / std::sqrt(width))),
                                   .bias = {floats_of(bias), length}},
                                  to[row], thread_scratch(heads * (length + simd::kMostLanes)));
    });
    return output.to(query.scalar_type());
  }

  void select(const at::Tensor& chosen) override {
    const at::Tensor places = chosen.cpu().contiguous();
    std::vector<std::vector<simd::CachedToken>> selected;
    for (const int64_t row : at::IntArrayRef(places.const_data_ptr<int64_t>(), places.numel())) {
      if (row < 0 || row >= rows) {
        throw ModelError(fmt::format("a key-value cache of {} rows cannot select row {}", rows, row));
      }
      selected.push_back(rows_[static_cast<size_t>(row)]);
    }
    rows_ = std::move(selected);
  }

 private:
  static at::Tensor as_floats(const at::Tensor& tensor) { return tensor.to(at::kCPU, at::kFloat).contiguous(); }

  std::pair<simd::Rows, simd::Rows> keep(const at::Tensor& key, const at::Tensor& value) {
    const auto copy_of = [&](const at::Tensor& tokens) {
      const at::Tensor& copy = memory_.emplace_back(empty_floats(tokens.sizes()).copy_(tokens));
      return simd::Rows{floats_of(copy), copy.size(1)};
    };
    return {copy_of(key), copy_of(value)};
  }

  int64_t heads_;
  Tensors memory_;
  std::vector<std::vector<simd::CachedToken>> rows_;
};

std::unique_ptr<KeyValueCache::Store> linked_cache_store(int64_t heads, const at::Tensor& key, const at::Tensor& value,
                                                         const TokenLayout& layout) {
  return std::make_unique<LinkedCacheStore>(heads, key, value, layout);
}

}  // namespace

KeyValueCacheKernel key_value_cache_kernel() {
  return {.accepts = fit_cpu_kernels, .make_store = linked_cache_store};
}

}  // namespace stoker::fused::cpu
