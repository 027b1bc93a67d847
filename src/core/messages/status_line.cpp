#include "core/messages/status_line.h"

#include <mutex>
#include <utility>

#include <fmt/format.h>

namespace stoker {
namespace {

constexpr std::string_view kEraseRestOfLine = "\x1b[K";

class StatusLine {
 public:
  void draw(TerminalWriter write, std::string_view text) {
    const std::scoped_lock lock(mutex_);
    write_ = std::move(write);
    write_(fmt::format("\r{}{}", text, kEraseRestOfLine));
  }

  void end_with(std::string_view text) {
    const std::scoped_lock lock(mutex_);
    if (write_) {
      std::exchange(write_, nullptr)(text);
    }
  }

 private:
  std::mutex mutex_;
  /// It is empty while no line is showing.
  TerminalWriter write_;
};

StatusLine& status_line() {
  static StatusLine line;
  return line;
}

}  // namespace

void draw_status_line(TerminalWriter write, std::string_view text) {
  status_line().draw(std::move(write), text);
}

void erase_status_line() {
  status_line().end_with(fmt::format("\r{}", kEraseRestOfLine));
}

void keep_status_line() {
  status_line().end_with("\n");
}

}  // namespace stoker
