#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "runtime/platform/files.h"
#include "runtime/platform/paths.h"

namespace stoker {

// Every failure here is an `IoError` with the path and the system's reason.

/// This suffix marks hidden files and folders that are being written or deleted, and are of no use after a crash.
inline constexpr std::string_view kPartialSuffix = ".stoker-partial";

class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  uint64_t size() const;
  void seek(uint64_t position);
  /// Reads exactly `count` bytes.
  void read(void* destination, size_t count);
  /// Works on a pipe too. A plain file of more than `max_bytes` is refused before any of it is read.
  std::string read_rest(uint64_t max_bytes);
  /// Reads exactly `count` bytes from `position` on, and refuses a range beyond the end before it allocates.
  std::string read_at(uint64_t position, uint64_t count);
  /// Maps the whole file, which must not be empty. Writing to the memory does not change the file.
  std::shared_ptr<void> map();

 private:
  std::filesystem::path path_;
  platform::File file_;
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
  platform::File file_;
};

/// Appends to a new file, through a buffer. What the disk does not take stays there for the next flush.
class AppendFile {
 public:
  explicit AppendFile(std::filesystem::path path);
  AppendFile(const AppendFile&) = delete;
  AppendFile& operator=(const AppendFile&) = delete;
  ~AppendFile();

  /// Accepts all of `bytes`, or throws and accepts none. It throws once 64 MiB are waiting for the disk.
  void write(std::string_view bytes);
  void flush();

 private:
  /// Returns whether the buffer is now empty.
  bool drain() noexcept;

  std::filesystem::path path_;
  platform::File file_;
  std::string waiting_;
};

/// Throws an `IoError` that says "cannot <action> '<path>'", and why.
[[noreturn]] void fail_on_file(std::string_view action, const std::filesystem::path& path,
                               std::error_code error = platform::errno_code());

platform::File open_or_fail(std::string_view action, const std::filesystem::path& path, platform::OpenMode mode);

/// Returns whether the name cannot lead out of its folder.
bool is_plain_file_name(const std::string& name);

/// Returns `.<name><suffix>` in the same folder as `path`.
std::filesystem::path hidden_beside(const std::filesystem::path& path, std::string_view suffix);

/// Also makes the new name survive a power cut. Where an open file blocks it, as a virus scanner's does on Windows, it
/// tries again for up to ten seconds.
void rename_durably(const std::filesystem::path& from, const std::filesystem::path& to);
/// Removes a file or a whole folder, if it exists. It waits for open files as `rename_durably` does.
void remove_tree(const std::filesystem::path& path);
/// Removes what it can at once, for clean-ups that must not fail.
void try_remove_tree(const std::filesystem::path& path) noexcept;
/// Returns the names in `folder` as UTF-8 in sorted order, or none if it does not exist.
std::vector<std::string> list_folder(const std::filesystem::path& folder);

// These follow links, and return false or 0 if the answer cannot be found out.
bool path_exists(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);
bool is_file(const std::filesystem::path& path);
bool is_same_file(const std::filesystem::path& one, const std::filesystem::path& other);
uint64_t size_or_zero(const std::filesystem::path& path);

/// Makes the folder and its parents, and checks that files can be made in it.
void make_writable_folder(const std::filesystem::path& path);

}  // namespace stoker
