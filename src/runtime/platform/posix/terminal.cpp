#include "runtime/platform/terminal.h"

#include <cstdlib>

#include <sys/ioctl.h>
#include <unistd.h>

namespace stoker::platform {

size_t terminal_columns(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  if (::isatty(::fileno(stream)) == 0 || (kind != nullptr && std::string_view(kind) == "dumb")) {
    return 0;
  }
  winsize size{};
  return ::ioctl(::fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80U;
}

void write_to_terminal(std::FILE* terminal, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), terminal);
  std::fflush(terminal);
}

ScopeExit utf8_console_scope() {
  return ScopeExit({});
}

}  // namespace stoker::platform
