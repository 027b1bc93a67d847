#pragma once

#include <chrono>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "models/jinja/limits.h"

namespace stoker::models::jinja {

/// Limits the time of the rendering that this thread is doing, so that any slow loop can check it.
class Deadline {
 public:
  Deadline() : outer_(std::exchange(current(), Clock::now() + kMaxTime)) {}
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline() { current() = outer_; }

  /// The error is no `TemplateError`, which would be taken for the template's own verdict on a chat.
  static void check() {
    if (Clock::now() > current()) {
      throw DataError(fmt::format("the chat template runs for more than the limit of {} seconds", kMaxTime.count()));
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  static Clock::time_point& current() {
    thread_local Clock::time_point deadline = Clock::time_point::max();
    return deadline;
  }

  Clock::time_point outer_;
};

}  // namespace stoker::models::jinja
