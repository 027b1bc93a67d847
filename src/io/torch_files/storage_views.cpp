#include "io/torch_files/storage_views.h"

#include <utility>

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/tensor_dict.h>
#include <stoker/runtime/memory.h>

namespace stoker {

at::Tensor StorageView::over(const at::Tensor& bytes) const {
  const auto width = static_cast<int64_t>(c10::elementSize(dtype));
  return bytes.slice(0, 0, bytes.numel() / width * width).view(dtype).as_strided(sizes, strides, offset);
}

StorageCache::StorageCache(Size size_of, Read read)
    : size_of_(std::move(size_of)), read_(std::move(read)), memory_(host_memory_bytes()) {}

at::Tensor StorageCache::bytes(const std::string& key) {
  at::Tensor& storage = storages_[key];
  if (!storage.defined()) {
    const uint64_t size = size_of_(key);
    if (size > memory_ - bytes_read_) {
      throw IoError(fmt::format("with it, the tensors are more than this machine's memory of {} bytes", memory_));
    }
    bytes_read_ += size;
    storage = at::empty({static_cast<int64_t>(size)}, at::kByte);
    read_(key, storage.mutable_data_ptr());
  }
  return storage;
}

at::Tensor StorageCache::tensor(const std::string& key, const StorageView& view) {
  const at::Tensor storage = bytes(key);
  at::Tensor result = view.over(storage);
  if (static_cast<uint64_t>(result.numel()) > memory_ / result.itemsize()) {
    throw IoError(fmt::format("it is {}, which is more than this machine's memory", describe(result)));
  }
  if (view.dtype == at::kBool && checked_bools_.insert(key).second) {
    storage.clamp_max_(1);  // Any other value of a bool is undefined behaviour.
  }
  return result;
}

}  // namespace stoker
