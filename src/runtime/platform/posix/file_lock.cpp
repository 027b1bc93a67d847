#include "runtime/platform/file_lock.h"

#include <mutex>
#include <set>
#include <utility>

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/platform/files.h"

namespace stoker::platform {
namespace {

/// A forked child shares a lock for as long as it has the descriptor, even after its parent is killed. So each child
/// closes them all.
struct LockDescriptors {
  std::mutex mutex;
  std::set<int*> all;

  /// It is never destroyed, since a Trainer with static storage may outlive it.
  static LockDescriptors& of_process() {
    static auto* const descriptors = [] {
      ::pthread_atfork([] { of_process().mutex.lock(); }, [] { of_process().mutex.unlock(); }, close_in_child);
      return new LockDescriptors;
    }();
    return *descriptors;
  }

  static void close_in_child() {
    for (int* descriptor : of_process().all) {
      ::close(std::exchange(*descriptor, -1));
    }
    of_process().mutex.unlock();
  }
};

class Flock final : public FileLock {
 public:
  Flock(const std::filesystem::path& path, std::error_code& error) {
    const std::scoped_lock lock(LockDescriptors::of_process().mutex);
    descriptor_ = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno == EACCES) {  // The file is another user's, in a shared folder.
      descriptor_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    }
    error = descriptor_ < 0 ? errno_code() : std::error_code();
    LockDescriptors::of_process().all.insert(&descriptor_);
  }

  ~Flock() override {
    const std::scoped_lock lock(LockDescriptors::of_process().mutex);
    LockDescriptors::of_process().all.erase(&descriptor_);
    if (descriptor_ >= 0) {
      ::flock(descriptor_, LOCK_UN);  // A child that is only just being started may still have a copy.
      ::close(descriptor_);
    }
  }

  bool take() const { return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

  bool is_on(const std::filesystem::path& path) const override {
    struct stat own{};
    struct stat present{};
    return ::fstat(descriptor_, &own) == 0 && ::stat(path.c_str(), &present) == 0 && own.st_dev == present.st_dev &&
           own.st_ino == present.st_ino;
  }

 private:
  int descriptor_ = -1;
};

}  // namespace

std::unique_ptr<FileLock> FileLock::try_lock(const std::filesystem::path& path, std::error_code& error) {
  auto lock = std::make_unique<Flock>(path, error);
  return !error && lock->take() ? std::move(lock) : nullptr;
}

}  // namespace stoker::platform
