#include "runtime/platform/signal_handlers.h"

#include <array>
#include <csignal>
#include <cstddef>

namespace stoker::platform {
namespace {

/// The signals after the first two mean a closed terminal, a closed pipe, and warnings from job schedulers.
constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGUSR1, SIGUSR2, SIGXCPU};

std::array<struct sigaction, kSignals.size()> hosts_actions;

/// The other signals are left to a host that handles or ignores them, as under nohup.
bool is_caught(size_t i) {
  return kSignals[i] == SIGINT || kSignals[i] == SIGTERM || hosts_actions[i].sa_handler == SIG_DFL;
}

void on_stop_signal(int signal) {
  if (note_stop_signal() && signal == SIGINT) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

}  // namespace

void install_signal_handlers() {
  struct sigaction action{};
  action.sa_handler = on_stop_signal;
  action.sa_flags = SA_RESTART;
  sigemptyset(&action.sa_mask);
  for (size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], nullptr, &hosts_actions[i]);
    ::sigaction(kSignals[i], is_caught(i) ? &action : nullptr, nullptr);
  }
}

void restore_signal_handlers() {
  for (size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], is_caught(i) ? &hosts_actions[i] : nullptr, nullptr);
  }
}

}  // namespace stoker::platform
