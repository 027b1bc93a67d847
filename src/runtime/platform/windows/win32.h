#pragma once

#include <cstdio>
#include <system_error>

#include <io.h>
#include <windows.h>

#include "runtime/platform/paths.h"

namespace stoker::platform {

inline std::error_code last_error() {
  return {static_cast<int>(::GetLastError()), std::system_category()};
}

inline HANDLE handle_of(std::FILE* file) {
  return reinterpret_cast<HANDLE>(::_get_osfhandle(::_fileno(file)));  // NOLINT(performance-no-int-to-ptr)
}

/// As on POSIX, others may read, write, rename and delete the file meanwhile.
inline HANDLE open_shared(const std::filesystem::path& path, DWORD access, DWORD disposition, DWORD flags = 0) {
  return ::CreateFileW(extended(path).c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                       disposition, flags, nullptr);
}

/// These two replace what is invalid with U+FFFD, unless `flags` asks for an error. An error gives an empty string.
inline std::wstring widen(std::string_view bytes, UINT code_page = CP_UTF8, DWORD flags = 0) {
  std::wstring wide(bytes.size(), L'\0');
  wide.resize(static_cast<size_t>(::MultiByteToWideChar(code_page, flags, bytes.data(), static_cast<int>(bytes.size()),
                                                        wide.data(), static_cast<int>(wide.size()))));
  return wide;
}

inline std::string narrow(std::wstring_view wide, DWORD flags = 0) {
  std::string bytes(3 * wide.size(), '\0');
  bytes.resize(
      static_cast<size_t>(::WideCharToMultiByte(CP_UTF8, flags, wide.data(), static_cast<int>(wide.size()),
                                                bytes.data(), static_cast<int>(bytes.size()), nullptr, nullptr)));
  return bytes;
}

}  // namespace stoker::platform
