#include "runtime/platform/file_lock.h"

#include <optional>
#include <tuple>
#include <utility>

#include "runtime/platform/windows/win32.h"

namespace stoker::platform {
namespace {

std::optional<std::tuple<DWORD, DWORD, DWORD>> identity_of(HANDLE file) {
  BY_HANDLE_FILE_INFORMATION info{};
  if (::GetFileInformationByHandle(file, &info) == FALSE) {
    return std::nullopt;
  }
  return std::tuple(info.dwVolumeSerialNumber, info.nFileIndexHigh, info.nFileIndexLow);
}

/// It locks the file's first byte, which need not exist.
class FirstByteLock final : public FileLock {
 public:
  explicit FirstByteLock(HANDLE file) : file_(file) {}

  ~FirstByteLock() override {
    ::UnlockFile(file_, 0, 0, 1, 0);  // Closing alone releases it only some time later.
    ::CloseHandle(file_);
  }

  bool take() const { return ::LockFile(file_, 0, 0, 1, 0) != FALSE || ::GetLastError() != ERROR_LOCK_VIOLATION; }

  bool is_on(const std::filesystem::path& path) const override {
    HANDLE present = open_shared(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING);
    if (present == INVALID_HANDLE_VALUE) {
      return false;
    }
    const bool is_same = identity_of(present) == identity_of(file_);
    ::CloseHandle(present);
    return is_same;
  }

 private:
  HANDLE file_;
};

}  // namespace

std::unique_ptr<FileLock> FileLock::try_lock(const std::filesystem::path& path, std::error_code& error) {
  HANDLE file = open_shared(path, GENERIC_READ, OPEN_ALWAYS);
  error = file == INVALID_HANDLE_VALUE ? last_error() : std::error_code();
  if (error) {
    return nullptr;
  }
  auto lock = std::make_unique<FirstByteLock>(file);
  return lock->take() ? std::move(lock) : nullptr;
}

}  // namespace stoker::platform
