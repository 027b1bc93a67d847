#include "runtime/platform/stop_signals.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>

#include "runtime/platform/signal_handlers.h"

namespace stoker::platform {
namespace {

constexpr int64_t kNever = -1;

std::atomic<int64_t> first_signal_ms = kNever;
static_assert(decltype(first_signal_ms)::is_always_lock_free, "a signal handler may use only lock-free atomics");

}  // namespace

bool note_stop_signal() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  const int64_t now = std::chrono::duration_cast<std::chrono::milliseconds>(time).count();
  // `timeout` and job launchers deliver one signal twice in quick succession. That must not count as a second Ctrl-C.
  int64_t first = kNever;
  return !first_signal_ms.compare_exchange_strong(first, now) && now - first >= 1000;
}

ScopeExit catch_stop_signals() {
  static std::mutex mutex;
  static int scopes = 0;
  const std::scoped_lock lock(mutex);
  if (scopes++ == 0) {
    first_signal_ms = kNever;
    install_signal_handlers();
  }
  return ScopeExit([] {
    const std::scoped_lock leaving(mutex);
    if (--scopes == 0) {
      restore_signal_handlers();
    }
  });
}

bool stop_signal_came() {
  return first_signal_ms != kNever;
}

}  // namespace stoker::platform
