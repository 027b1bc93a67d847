#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "io/torch_files/pickle.h"

namespace stoker {

/// Returns whether the file begins as one of `torch.save` or `torch::save` does.
bool is_torch_file(const std::filesystem::path& path);

/// Gives the pickle of such a file, and the bytes of the storages that it refers to. The file is a zip archive, or
/// before PyTorch 1.6 a sequence of pickles and storages. Errors give the reason, but no file name.
class TorchStorages {
 public:
  static std::unique_ptr<TorchStorages> open(const std::filesystem::path& path);
  virtual ~TorchStorages() = default;

  virtual const PickleValue& root() const = 0;
  virtual uint64_t size_of(const std::string& key) const = 0;
  /// `destination` must have room for `size_of(key)` bytes.
  virtual void read(const std::string& key, void* destination) = 0;
};

}  // namespace stoker
