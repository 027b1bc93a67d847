#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/zip/zip_reader.h"

namespace stoker {

/// Reads the zip archive that PyTorch keeps its files in. A record's name leaves out the archive's one top folder.
/// Errors give the reason, but no file name.
class TorchArchiveReader {
 public:
  TorchArchiveReader(const std::filesystem::path& path, Checksums checksums);

  std::vector<std::string> records() const;
  bool has(const std::string& record) const { return zip_.has(folder_ + record); }
  uint64_t size_of(const std::string& record) const { return zip_.size_of(folder_ + record); }
  /// `destination` must have room for `size_of(record)` bytes.
  void read(const std::string& record, void* destination) { zip_.read(folder_ + record, destination); }
  std::string read(const std::string& record, uint64_t max_bytes);

 private:
  ZipReader zip_;
  std::string folder_;
};

using AddRecord = std::function<void(const std::string& record, std::string_view bytes)>;

/// Writes the records that `fill` adds. After a crash, the file is either the old one or the whole new one.
void write_torch_archive(const std::filesystem::path& path, const std::function<void(const AddRecord&)>& fill);

}  // namespace stoker
