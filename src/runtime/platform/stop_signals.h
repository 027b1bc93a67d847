#pragma once

#include "runtime/scope_exit.h"

namespace stoker::platform {

/// Catches SIGINT and SIGTERM. It also catches SIGHUP, SIGPIPE, SIGUSR1, SIGUSR2 and SIGXCPU if they would end the
/// process, and on Windows Ctrl-Break, a closed console, a logoff and a shutdown. The host's handlers are restored when
/// the last such scope ends. A further Ctrl-C, a second or more after the first signal, ends the process immediately.
[[nodiscard]] ScopeExit catch_stop_signals();

/// Returns whether a signal has arrived since the first of the live scopes began.
bool stop_signal_came();

}  // namespace stoker::platform
