#include "runtime/platform/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stoker::platform {
namespace {

std::error_code error_unless(bool succeeded) {
  return succeeded ? std::error_code() : errno_code();
}

int open_flags(OpenMode mode) {
  switch (mode) {
    case OpenMode::Overwrite:
      return O_WRONLY | O_CREAT | O_TRUNC;
    case OpenMode::CreateNew:
      return O_WRONLY | O_CREAT | O_EXCL;
    case OpenMode::Update:
      return O_WRONLY | O_CREAT | O_NOFOLLOW;
    case OpenMode::Read:
      break;
  }
  return O_RDONLY;
}

bool sync_descriptor(int descriptor) {
#ifdef __APPLE__
  // Apple's fsync leaves the bytes in the drive's cache. Network file systems have only that one.
  if (::fcntl(descriptor, F_FULLFSYNC) == 0) {
    return true;
  }
  if (errno == EIO || errno == ENOSPC) {
    return false;
  }
#endif
  return ::fsync(descriptor) == 0;
}

}  // namespace

File open_file(const std::filesystem::path& path, OpenMode mode, std::error_code& error) {
  const int descriptor = ::open(path.c_str(), open_flags(mode) | O_CLOEXEC, 0666);
  File file(descriptor < 0 ? nullptr : ::fdopen(descriptor, mode == OpenMode::Read ? "rb" : "wb"));
  error = error_unless(file != nullptr);
  if (!file && descriptor >= 0) {
    ::close(descriptor);
  }
  return file;
}

uint64_t size_of(std::FILE* file, std::error_code& error) {
  struct stat status{};
  error = error_unless(::fstat(::fileno(file), &status) == 0);
  return static_cast<uint64_t>(status.st_size);
}

std::error_code seek(std::FILE* file, uint64_t offset) {
  return error_unless(::fseeko(file, static_cast<off_t>(offset), SEEK_SET) == 0);
}

std::shared_ptr<void> map_file(std::FILE* file, uint64_t bytes, std::error_code& error) {
  // Without MAP_NORESERVE, Linux refuses a writable mapping that is larger than its memory.
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, ::fileno(file), 0);
  error = error_unless(start != MAP_FAILED);
  return error ? nullptr : std::shared_ptr<void>(start, [bytes](void* mapped) { ::munmap(mapped, bytes); });
}

std::error_code sync_to_disk(std::FILE* file) {
  return error_unless(std::fflush(file) == 0 && sync_descriptor(::fileno(file)));
}

std::error_code rename_through(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) {
    return errno_code();
  }
  // Some file systems cannot sync a folder, and the file is whole either way.
  const std::filesystem::path folder = to.has_parent_path() ? to.parent_path() : ".";
  if (const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); descriptor >= 0) {
    sync_descriptor(descriptor);
    ::close(descriptor);
  }
  return {};
}

bool is_in_use(std::error_code /*error*/) {
  return false;
}

std::error_code check_writable(const std::filesystem::path& folder) {
  return error_unless(::access(folder.c_str(), W_OK | X_OK) == 0);
}

}  // namespace stoker::platform
