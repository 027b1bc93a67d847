#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>

namespace stoker {

/// Says where a tensor lies within the bytes of a storage.
struct StorageView {
  at::ScalarType dtype = at::kFloat;
  std::vector<int64_t> sizes{};
  std::vector<int64_t> strides{};
  int64_t offset = 0;

  /// Throws if the tensor does not lie within `bytes`.
  at::Tensor over(const at::Tensor& bytes) const;
};

/// Reads each storage of a file once, so that tied tensors stay tied, and no more than fits in memory.
class StorageCache {
 public:
  using Size = std::function<uint64_t(const std::string& key)>;
  using Read = std::function<void(const std::string& key, void* destination)>;

  StorageCache(Size size_of, Read read);

  at::Tensor bytes(const std::string& key);
  at::Tensor tensor(const std::string& key, const StorageView& view);

 private:
  Size size_of_;
  Read read_;
  std::map<std::string, at::Tensor> storages_;
  std::set<std::string> checked_bools_;
  uint64_t memory_;
  uint64_t bytes_read_ = 0;
};

}  // namespace stoker
