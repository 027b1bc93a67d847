#pragma once

#include <filesystem>
#include <memory>
#include <system_error>

namespace stoker::platform {

/// A lock on a file, of the kind that Python's `filelock` takes. Only one object at a time holds it, across processes.
/// It ends with that object or its process, even if the process has forked.
class FileLock {
 public:
  /// Makes the file if need be. Returns null if it cannot be opened, and sets `error`, or if another holds the lock.
  /// On a file system without locks, it always succeeds.
  static std::unique_ptr<FileLock> try_lock(const std::filesystem::path& path, std::error_code& error);

  FileLock() = default;
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  virtual ~FileLock() = default;

  /// Returns false once the locked file has been deleted, or another has taken its name.
  virtual bool is_on(const std::filesystem::path& path) const = 0;
};

}  // namespace stoker::platform
