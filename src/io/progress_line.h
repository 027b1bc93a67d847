#pragma once

#include <algorithm>
#include <cstdio>
#include <string>
#include <string_view>

#include <fmt/format.h>

#include "core/messages/status_line.h"
#include "runtime/platform/terminal.h"

namespace stoker {

/// Returns one less than the terminal's width, since a line that fills it wraps on some terminals. Returns 0 if
/// `stream` is not a terminal that can redraw a line.
inline size_t redrawable_columns(std::FILE* stream) {
  return std::max<size_t>(platform::terminal_columns(stream), 1) - 1;
}

/// Returns a bar that is filled to `share`, from 0 to 1, and a space.
inline std::string progress_bar(double share) {
  return fmt::format("[{:.<17}] ", std::string(static_cast<size_t>(share * 17), '#'));
}

/// Draws as much of `text` as fits over the last line of `terminal`.
inline void draw_progress_line(std::FILE* terminal, std::string_view text) {
  draw_status_line([terminal](std::string_view bytes) { platform::write_to_terminal(terminal, bytes); },
                   text.substr(0, redrawable_columns(terminal)));
}

}  // namespace stoker
