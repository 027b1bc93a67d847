#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace caffe2::serialize {
class PyTorchStreamReader;
}

namespace stoker {

/// Reads the zip archive that PyTorch keeps its files in. A record's name leaves out the archive's one top folder.
/// Errors give the reason, but no file name.
class TorchArchiveReader {
 public:
  explicit TorchArchiveReader(const std::filesystem::path& path);
  TorchArchiveReader(const TorchArchiveReader&) = delete;
  TorchArchiveReader& operator=(const TorchArchiveReader&) = delete;
  ~TorchArchiveReader();

  bool has(const std::string& record) const;
  uint64_t size_of(const std::string& record) const;
  /// `destination` must have room for `size_of(record)` bytes.
  void read(const std::string& record, void* destination) const;
  std::string read(const std::string& record, uint64_t max_bytes) const;

 private:
  std::unique_ptr<caffe2::serialize::PyTorchStreamReader> zip_;
};

using AddRecord = std::function<void(const std::string& record, std::string_view bytes)>;

/// Writes the records that `fill` adds. After a crash, the file is either the old one or the whole new one.
void write_torch_archive(const std::filesystem::path& path, const std::function<void(const AddRecord&)>& fill);

}  // namespace stoker
