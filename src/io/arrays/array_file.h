#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include <ATen/core/Tensor.h>

#include "io/files/file.h"

namespace stoker {

/// Makes tensors of the arrays within one file. It maps the large ones, and loads the others.
class ArrayFile {
 public:
  static constexpr uint64_t kFewestMappedBytes = uint64_t{16} << 20U;

  explicit ArrayFile(const std::filesystem::path& path) : file_(path) {}

  InputFile& file() { return file_; }
  /// The caller has checked that the array lies within the file. A mapped one is only as aligned as `position` is.
  at::Tensor array_at(uint64_t position, at::ScalarType dtype, at::IntArrayRef shape);

 private:
  InputFile file_;
  std::shared_ptr<void> mapping_;
};

}  // namespace stoker
