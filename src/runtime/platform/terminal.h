#pragma once

#include <cstddef>
#include <cstdio>
#include <string_view>

#include "runtime/scope_exit.h"

namespace stoker::platform {

/// Returns the width of the terminal behind `stream`, or 0 if that is no terminal or cannot redraw a line.
size_t terminal_columns(std::FILE* stream);

/// Writes UTF-8 with ANSI escape sequences, at once. A terminal that has gone away is no error.
void write_to_terminal(std::FILE* terminal, std::string_view text);

/// Makes the console show all output as UTF-8. That is a setting of the whole console, so only a program may ask.
[[nodiscard]] ScopeExit utf8_console_scope();

}  // namespace stoker::platform
