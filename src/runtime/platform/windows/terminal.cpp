#include "runtime/platform/terminal.h"

#include "runtime/platform/windows/win32.h"

namespace stoker::platform {

size_t terminal_columns(std::FILE* stream) {
  CONSOLE_SCREEN_BUFFER_INFO console{};
  // A windowed program's standard streams have no descriptor, and asking for their handle would end it.
  if (::_fileno(stream) < 0 || ::GetConsoleScreenBufferInfo(handle_of(stream), &console) == FALSE) {
    return 0;
  }
  return static_cast<size_t>(console.srWindow.Right - console.srWindow.Left) + 1;
}

void write_to_terminal(std::FILE* terminal, std::string_view text) {
  std::fflush(terminal);
  HANDLE console = handle_of(terminal);
  if (DWORD mode = 0; ::GetConsoleMode(console, &mode) != FALSE) {
    const std::wstring wide = widen(text);
    ::SetConsoleMode(console, mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    ::WriteConsoleW(console, wide.data(), static_cast<DWORD>(wide.size()), nullptr, nullptr);
    ::SetConsoleMode(console, mode);
  }
}

ScopeExit utf8_console_scope() {
  const UINT before = ::GetConsoleOutputCP();
  ::SetConsoleOutputCP(CP_UTF8);
  return ScopeExit([before] {
    std::fflush(nullptr);
    ::SetConsoleOutputCP(before);
  });
}

}  // namespace stoker::platform
