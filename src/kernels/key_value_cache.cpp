#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/tensor_dict.h>

#include "core/messages/range.h"
#include "kernels/cache_store.h"
#include "kernels/checks.h"
#include "kernels/device_kernels.h"

namespace stoker::fused {
namespace {

void require_cache_shape(const at::Tensor& tensor, std::string_view name, int64_t rows, int64_t features) {
  require_shape("a key-value cache", name, tensor, {rows, features});
}

int64_t cached_features(const at::Tensor& key, int64_t heads) {
  if (!key.defined() || key.dim() != 2 || key.size(1) == 0 || key.size(1) % heads != 0) {
    throw ModelError(fmt::format("a key-value cache needs keys of tokens by the features of {} heads, but got {}",
                                 heads, describe(key)));
  }
  return key.size(1);
}

}  // namespace

KeyValueCache::KeyValueCache(int64_t heads) : heads_(Range::at_least(1).check("a key-value cache's heads", heads)) {}

KeyValueCache::KeyValueCache(int64_t heads, const at::Tensor& key, const at::Tensor& value, const TokenLayout& layout)
    : KeyValueCache(heads) {
  const int64_t features = cached_features(key, heads);
  require_cache_shape(key, "key", layout.num_tokens(), features);
  require_cache_shape(value, "value", layout.num_tokens(), features);
  // The keys may be empty, which no kernel accepts, so a tensor of their kind stands in for them.
  const KeyValueCacheKernel* kernel = find_kernel(&DeviceKernels::key_value_cache, key.new_empty({1}));
  store_ = (kernel != nullptr ? kernel->make_store : plain_cache_store)(heads, key.detach(), value.detach(), layout);
  store_->rows = layout.rows();
  store_->length = layout.length();
  store_->features = features;
}

KeyValueCache::KeyValueCache(KeyValueCache&& other) noexcept = default;
KeyValueCache& KeyValueCache::operator=(KeyValueCache&& other) noexcept = default;
KeyValueCache::~KeyValueCache() = default;

void KeyValueCache::append(const at::Tensor& key, const at::Tensor& value) {
  if (!store_) {
    cached_features(key, heads_);
    *this = KeyValueCache(heads_, key.slice(0, 0, 0), key.slice(0, 0, 0), TokenLayout(key.size(0), 0, key.device()));
  }
  require_cache_shape(key, "key", store_->rows, store_->features);
  require_cache_shape(value, "value", store_->rows, store_->features);
  store_->append(key.detach(), value.detach());
  ++store_->length;
}

at::Tensor KeyValueCache::attend(const at::Tensor& query, const CachedAttentionOptions& options) const {
  if (!store_) {
    throw ModelError("a key-value cache is empty; append a token's key and value before attending");
  }
  const int64_t group = heads_per_key("a key-value cache", options.query_heads.value_or(heads_), heads_);
  require_cache_shape(query, "query", store_->rows, group * store_->features);
  Range::at_least(1).check("a key-value cache's sliding_window", options.sliding_window.value_or(1));
  if (options.bias.defined()) {
    require_cache_shape(options.bias, "bias", group * heads_, store_->length);
  }
  const c10::NoGradGuard no_grad;
  return store_->attend(query, options);
}

void KeyValueCache::select(const at::Tensor& rows) {
  if (!rows.defined() || rows.dim() != 1 || rows.scalar_type() != at::kLong) {
    throw ModelError(fmt::format("a key-value cache selects by a list of int64 rows, but got {}", describe(rows)));
  }
  if (store_) {
    store_->select(rows);
    store_->rows = rows.size(0);
  }
}

int64_t KeyValueCache::length() const {
  return store_ ? store_->length : 0;
}

}  // namespace stoker::fused
