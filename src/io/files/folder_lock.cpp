#include "io/files/folder_lock.h"

#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "io/files/file.h"

namespace stoker {
namespace {

constexpr const char* kLockFile = ".lock";

}  // namespace

FolderLock::FolderLock(std::filesystem::path folder) : folder_(std::move(folder)) {
  if (!try_lock()) {
    throw IoError(
        fmt::format("another run is using '{}'; wait for it to end, or choose another output_dir", to_utf8(folder_)));
  }
}

bool FolderLock::renew() {
  const std::scoped_lock lock(mutex_);
  return path_exists(folder_ / kLockFile) ? lock_->is_on(folder_ / kLockFile) : try_lock();
}

bool FolderLock::try_lock() {
  make_writable_folder(folder_);
  std::error_code error;
  auto taken = platform::FileLock::try_lock(folder_ / kLockFile, error);
  if (error) {
    fail_on_file("lock", folder_, error);
  }
  if (!taken) {
    return false;
  }
  lock_ = std::move(taken);
  return true;
}

}  // namespace stoker
