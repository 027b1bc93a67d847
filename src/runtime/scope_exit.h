#pragma once

#include <functional>
#include <utility>

namespace stoker {

/// Runs an action when the scope ends, even through an exception.
class ScopeExit {
 public:
  /// An empty action does nothing.
  explicit ScopeExit(std::function<void()> action) : action_(std::move(action)) {}
  ScopeExit(const ScopeExit&) = delete;
  ScopeExit& operator=(const ScopeExit&) = delete;
  ~ScopeExit() {
    if (action_) {
      action_();
    }
  }

 private:
  std::function<void()> action_;
};

}  // namespace stoker
