#pragma once

#include <utility>

namespace stoker {

/// While one lives, `Linear` and `Embedding` layers made on this thread draw no random weights, which for a large model
/// takes longer than loading the real ones. Its owner must fill them.
class UnfilledWeightsScope {
 public:
  UnfilledWeightsScope() : was_active_(std::exchange(active(), true)) {}
  UnfilledWeightsScope(const UnfilledWeightsScope&) = delete;
  UnfilledWeightsScope& operator=(const UnfilledWeightsScope&) = delete;
  ~UnfilledWeightsScope() { active() = was_active_; }

  static bool is_active() { return active(); }

 private:
  static bool& active() {
    thread_local bool value = false;
    return value;
  }

  bool was_active_;
};

}  // namespace stoker
