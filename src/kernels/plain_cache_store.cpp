#include <algorithm>
#include <limits>

#include <ATen/TensorOperators.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <c10/core/InferenceMode.h>

#include "kernels/accelerator_attention.h"
#include "kernels/cache_store.h"
#include "runtime/device/transfer.h"

namespace stoker::fused {
namespace {

/// Leaves room for at least a quarter more tokens. It is no larger, because a beam search copies the room too.
int64_t cache_capacity_for(int64_t length) {
  constexpr int64_t kStep = 32;
  return (((length + (length / 4)) / kStep) + 1) * kStep;
}

class PlainCacheStore final : public KeyValueCache::Store {
 public:
  PlainCacheStore(int64_t heads, const at::Tensor& key, const at::Tensor& value, const TokenLayout& layout)
      : heads_(heads), keys_(layout.unpack(key)), values_(layout.unpack(value)) {
    if (layout.mask().defined()) {
      mask_ = key.new_zeros({layout.rows(), cache_capacity_for(layout.length())});
      mask_.slice(1, 0, layout.length())
          .masked_fill_(layout.mask().logical_not(), -std::numeric_limits<double>::infinity());
    }
  }

  void append(const at::Tensor& key, const at::Tensor& value) override {
    if (length == keys_.size(1)) {
      grow();
    }
    keys_.select(1, length).copy_(key);
    values_.select(1, length).copy_(value);
  }

  at::Tensor attend(const at::Tensor& query, const CachedAttentionOptions& options) const override {
    const int64_t first = std::max<int64_t>(length - options.sliding_window.value_or(length), 0);
    const int64_t group = options.query_heads.value_or(heads_) / heads_;
    // The heads that share a key stand where a row's queries would, so that no key is copied.
    const at::Tensor queries = query.unflatten(1, {heads_, group, features / heads_}).transpose(1, 2);
    const at::Tensor keys = keys_.slice(1, first, length).unflatten(2, {heads_, features / heads_});
    const at::Tensor values = values_.slice(1, first, length).unflatten(2, {heads_, features / heads_});
    at::Tensor bias = mask_.defined() ? mask_.unsqueeze(1).unsqueeze(1).slice(3, first, length) : at::Tensor();
    if (options.bias.defined()) {
      const at::Tensor learnt = options.bias.to(query.scalar_type()).slice(1, first).unflatten(0, {1, heads_, group});
      bias = bias.defined() ? bias + learnt : learnt;
    }
    if (const at::Tensor mixed = accelerator::attend_rows(queries, keys, values, bias, options.scale);
        mixed.defined()) {
      return mixed.transpose(1, 2).reshape(query.sizes());
    }
    return at::scaled_dot_product_attention(queries.transpose(1, 2), keys.transpose(1, 2), values.transpose(1, 2),
                                            bias.defined() ? std::optional(bias) : std::nullopt, /*dropout_p=*/0,
                                            /*is_causal=*/false, options.scale)
        .reshape(query.sizes());
  }

  void select(const at::Tensor& chosen) override {
    const c10::InferenceMode may_be_written(false);
    const at::Tensor places = upload(chosen, keys_.device(), at::kLong);
    for (at::Tensor* held : {&keys_, &values_, &mask_}) {
      if (held->defined()) {
        *held = held->index_select(0, places);
      }
    }
  }

 private:
  void grow() {
    const c10::InferenceMode may_be_written(false);
    for (at::Tensor* held : {&keys_, &values_, &mask_}) {
      if (held->defined()) {
        at::DimVector shape(held->sizes());
        shape[1] = cache_capacity_for(length);
        const at::Tensor larger = held->new_zeros(shape);
        larger.slice(1, 0, length).copy_(held->slice(1, 0, length));
        *held = larger;
      }
    }
  }

  int64_t heads_;
  /// These two are [rows, capacity, features]. They start full, so that the caller's tensors are never written to.
  at::Tensor keys_;
  at::Tensor values_;
  /// It is added to the scores, and is undefined without padding. The shape is [rows, capacity].
  at::Tensor mask_;
};

}  // namespace

std::unique_ptr<KeyValueCache::Store> plain_cache_store(int64_t heads, const at::Tensor& key, const at::Tensor& value,
                                                        const TokenLayout& layout) {
  return std::make_unique<PlainCacheStore>(heads, key, value, layout);
}

}  // namespace stoker::fused
