#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include "support/process.h"

namespace stoker::test {

/// Runs the current test again in another process, in `folder`. There, `is_child` is true.
inline Process start_child(const std::string& folder) {
  return {"stoker-tests", {filter_for_this_test()}, folder, {"STOKER_TEST_IS_CHILD=1"}};
}

inline bool is_child() {
  return std::getenv("STOKER_TEST_IS_CHILD") != nullptr;
}

inline void tell_parent(const std::string& text) {
  std::puts(text.c_str());
  std::fflush(stdout);
}

/// Returns false if the child has ended without saying `text`.
inline bool hear_from(const Process& child, std::string_view text) {
  while (child.is_running() && !mentions(child.output(), {text})) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return mentions(child.output(), {text});
}

}  // namespace stoker::test
