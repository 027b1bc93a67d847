#pragma once

#include <cstdint>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/runtime/memory.h>

namespace stoker {

/// Skips the random initialisation of `Linear` and `Embedding` layers that this thread creates, because for a large
/// model it takes longer than loading the real weights. The scope's owner must fill the weights.
class UnfilledWeightsScope {
 public:
  UnfilledWeightsScope() : outer_(std::exchange(innermost(), this)) {}
  UnfilledWeightsScope(const UnfilledWeightsScope&) = delete;
  UnfilledWeightsScope& operator=(const UnfilledWeightsScope&) = delete;
  ~UnfilledWeightsScope() { innermost() = outer_; }

  static bool is_active() { return innermost() != nullptr; }

  /// Counts a float32 weight that is about to be allocated. The system overcommits memory and kills the process that
  /// fills it, so a model that cannot fit is refused here.
  static void count_weight(int64_t rows, int64_t columns) {
    if (UnfilledWeightsScope* scope = innermost()) {
      scope->bytes_ += static_cast<double>(rows) * static_cast<double>(columns) * sizeof(float);
      if (const uint64_t memory = host_memory_bytes(); scope->bytes_ > static_cast<double>(memory)) {
        throw ArgumentError(
            fmt::format("its weights need more than this machine's memory of {} bytes; check its sizes", memory));
      }
    }
  }

 private:
  static UnfilledWeightsScope*& innermost() {
    thread_local UnfilledWeightsScope* scope = nullptr;
    return scope;
  }

  UnfilledWeightsScope* outer_;
  double bytes_ = 0;
};

}  // namespace stoker
