#pragma once

#include <functional>
#include <string_view>

namespace stoker {

// A terminal has only one last line, whoever draws on it, so this state is global to the process.

using TerminalWriter = std::function<void(std::string_view)>;

/// Draws `text` over the last line of the terminal that `write` writes to.
void draw_status_line(TerminalWriter write, std::string_view text);
/// Erases the line, if one is showing, so that a message can take its place.
void erase_status_line();
/// Leaves the line standing and moves below it.
void keep_status_line();

}  // namespace stoker
