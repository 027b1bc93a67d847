#include "runtime/platform/signal_handlers.h"

#include <array>
#include <atomic>
#include <csignal>

#include "runtime/platform/windows/win32.h"

namespace stoker::platform {
namespace {

/// Only `std::raise` sends these, since the console's events end at `on_console_event`.
constexpr std::array kSignals = {SIGINT, SIGTERM};

std::array<void (*)(int), kSignals.size()> hosts_handlers;
std::atomic<bool> is_installed = false;

void on_raised_signal(int signal) {
  std::signal(signal, on_raised_signal);  // The C runtime has just reset it.
  note_stop_signal();
}

/// Windows calls this on a thread of its own.
BOOL WINAPI on_console_event(DWORD event) {
  if (note_stop_signal() && event == CTRL_C_EVENT) {
    ::TerminateProcess(::GetCurrentProcess(), STATUS_CONTROL_C_EXIT);
  }
  if (event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT) {
    return TRUE;
  }
  // After the other events, the process ends when the handlers return. So this one waits for the run to save.
  while (is_installed) {
    ::Sleep(10);
  }
  return FALSE;
}

}  // namespace

void install_signal_handlers() {
  for (size_t i = 0; i < kSignals.size(); ++i) {
    hosts_handlers[i] = std::signal(kSignals[i], on_raised_signal);
  }
  is_installed = true;
  ::SetConsoleCtrlHandler(on_console_event, TRUE);  // The latest handler is called first.
}

void restore_signal_handlers() {
  is_installed = false;  // This comes first, since a handler cannot be removed while it runs.
  ::SetConsoleCtrlHandler(on_console_event, FALSE);
  for (size_t i = 0; i < kSignals.size(); ++i) {
    std::signal(kSignals[i], hosts_handlers[i]);
  }
}

}  // namespace stoker::platform
