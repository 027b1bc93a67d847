#pragma once

#include <filesystem>
#include <memory>
#include <mutex>

#include "runtime/platform/file_lock.h"

namespace stoker {

/// Only one object at a time holds the lock, across processes. The lock ends with that object or its process, even if
/// the process has forked.
class FolderLock {
 public:
  /// Throws an `IoError` where another object holds it.
  explicit FolderLock(std::filesystem::path folder);

  /// Takes the lock again where its file has been deleted. Returns false where another object has been there first.
  bool renew();

 private:
  bool try_lock();

  std::filesystem::path folder_;
  /// A background save renews the lock too.
  std::mutex mutex_;
  std::unique_ptr<platform::FileLock> lock_;
};

}  // namespace stoker
