#pragma once

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

namespace stoker::platform {

/// Returns the reason why the C library's latest call failed.
inline std::error_code errno_code() {
  return {errno, std::generic_category()};
}

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

enum class OpenMode : uint8_t {
  Read,
  /// Makes the file, or empties it.
  Overwrite,
  /// Fails if the file exists.
  CreateNew,
  /// Makes the file, or keeps its bytes. It does not follow a link.
  Update,
};

/// Opens a binary file that no child process inherits, and that does not keep others from renaming or deleting it.
File open_file(const std::filesystem::path& path, OpenMode mode, std::error_code& error);

uint64_t size_of(std::FILE* file, std::error_code& error);
std::error_code seek(std::FILE* file, uint64_t offset);
/// Maps the first `bytes` of a file, which may then be closed. A write changes only this process's copy of its page.
std::shared_ptr<void> map_file(std::FILE* file, uint64_t bytes, std::error_code& error);
/// Returns once all that was written is on the disk itself, past the drive's cache.
std::error_code sync_to_disk(std::FILE* file);

/// Replaces `to` if that is a file, and makes the new name survive a power cut.
std::error_code rename_through(const std::filesystem::path& from, const std::filesystem::path& to);
/// Returns whether a rename or a removal may have failed only because a program has the file open. Only Windows
/// refuses for that reason.
bool is_in_use(std::error_code error);

/// Returns the reason why no file can be made in `folder`, if there is one.
std::error_code check_writable(const std::filesystem::path& folder);

}  // namespace stoker::platform
