#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/files/file.h"
#include "io/zip/zip_format.h"

namespace stoker {

/// Returns whether the file begins as a zip archive does.
bool is_zip_file(const std::filesystem::path& path);

enum class Checksums : uint8_t { Verify, Ignore };

/// Reads a zip archive. LibTorch's own reader opens only PyTorch's archives, and verifies no checksums. Errors give the
/// reason, but no file name.
class ZipReader {
 public:
  static constexpr uint64_t kMaxDirectoryBytes = 100'000'000;

  ZipReader(const std::filesystem::path& path, Checksums checksums);

  /// Returns the files' names in the archive's order.
  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const { return entries_.contains(name); }
  uint64_t size_of(const std::string& name) const { return entry(name).bytes; }
  /// Returns where the entry's bytes begin in the archive, or nothing if they are compressed.
  std::optional<uint64_t> position_of(const std::string& name);
  /// `destination` must have room for `size_of(name)` bytes.
  void read(const std::string& name, void* destination);

 private:
  const zip::Entry& entry(const std::string& name) const;
  uint64_t data_position(const zip::Entry& entry);

  InputFile file_;
  Checksums checksums_;
  std::vector<std::string> names_;
  std::map<std::string, zip::Entry> entries_;
};

}  // namespace stoker
