#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>

namespace stoker {

// Every failure here is an `IoError` with the path and the system's reason.

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  uint64_t size() const;
  /// Reads exactly `count` bytes.
  void read(void* destination, size_t count);
  /// Works on a pipe too.
  std::string read_rest();

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, FileCloser> file_;
};

/// Writes beside `path`, and replaces it only on `commit`, once the bytes are on the disk.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* bytes, size_t count);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path staged_;
  std::unique_ptr<std::FILE, FileCloser> file_;
};

/// Makes the folder and its parents, and checks that files can be made in it.
void make_writable_folder(const std::filesystem::path& path);

}  // namespace stoker
