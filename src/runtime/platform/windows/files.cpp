#include "runtime/platform/files.h"

#include <fcntl.h>

#include "runtime/platform/windows/win32.h"

namespace stoker::platform {
namespace {

std::error_code error_unless(BOOL succeeded) {
  return succeeded != FALSE ? std::error_code() : last_error();
}

HANDLE open_handle(const std::filesystem::path& path, OpenMode mode) {
  switch (mode) {
    case OpenMode::Overwrite:
      return open_shared(path, GENERIC_WRITE, CREATE_ALWAYS);
    case OpenMode::CreateNew:
      return open_shared(path, GENERIC_WRITE, CREATE_NEW);
    case OpenMode::Update:
      return open_shared(path, GENERIC_WRITE, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT);
    case OpenMode::Read:
      break;
  }
  return open_shared(path, GENERIC_READ, OPEN_EXISTING);
}

}  // namespace

File open_file(const std::filesystem::path& path, OpenMode mode, std::error_code& error) {
  HANDLE handle = open_handle(path, mode);
  if (handle == INVALID_HANDLE_VALUE) {
    error = last_error();
    return nullptr;
  }
  const int descriptor = ::_open_osfhandle(reinterpret_cast<intptr_t>(handle), _O_BINARY | _O_NOINHERIT);
  File file(descriptor < 0 ? nullptr : ::_fdopen(descriptor, mode == OpenMode::Read ? "rb" : "wb"));
  error = file ? std::error_code() : errno_code();
  if (!file) {
    descriptor < 0 ? ::CloseHandle(handle) : ::_close(descriptor);
  }
  return file;
}

uint64_t size_of(std::FILE* file, std::error_code& error) {
  LARGE_INTEGER size{};
  error =
      error_unless(::GetFileType(handle_of(file)) != FILE_TYPE_DISK ? TRUE : ::GetFileSizeEx(handle_of(file), &size));
  return static_cast<uint64_t>(size.QuadPart);
}

std::error_code seek(std::FILE* file, uint64_t offset) {
  return ::_fseeki64(file, static_cast<int64_t>(offset), SEEK_SET) == 0 ? std::error_code() : errno_code();
}

std::shared_ptr<void> map_file(std::FILE* file, uint64_t bytes, std::error_code& error) {
  const std::unique_ptr<void, decltype(&::CloseHandle)> mapping(
      ::CreateFileMappingW(handle_of(file), nullptr, PAGE_WRITECOPY, 0, 0, nullptr), &::CloseHandle);
  void* start = mapping ? ::MapViewOfFile(mapping.get(), FILE_MAP_COPY, 0, 0, bytes) : nullptr;
  error = start != nullptr ? std::error_code() : last_error();
  return error ? nullptr : std::shared_ptr<void>(start, &::UnmapViewOfFile);
}

std::error_code sync_to_disk(std::FILE* file) {
  return std::fflush(file) == 0 ? error_unless(::FlushFileBuffers(handle_of(file))) : errno_code();
}

std::error_code rename_through(const std::filesystem::path& from, const std::filesystem::path& to) {
  const std::filesystem::path source = extended(from);
  const std::filesystem::path target = extended(to);
  return error_unless(
      ::MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH));
}

bool is_in_use(std::error_code error) {
  // An open target, or an open file within a folder, is reported as a lack of access. A folder is not empty while a
  // deleted file in it is still open.
  return error == std::errc::permission_denied || error == std::errc::directory_not_empty ||
         error == std::error_code(ERROR_SHARING_VIOLATION, std::system_category());
}

std::error_code check_writable(const std::filesystem::path& folder) {
  HANDLE handle = open_shared(folder, FILE_ADD_FILE, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  return error_unless(handle == INVALID_HANDLE_VALUE ? FALSE : ::CloseHandle(handle));
}

}  // namespace stoker::platform
