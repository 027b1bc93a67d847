#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include <c10/core/ScalarType.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/runtime/memory.h>

namespace stoker {

/// Skips the random initialisation of `Linear` and `Embedding` layers that this thread creates, because for a large
/// model it takes longer than loading the real weights. The scope's owner must fill the weights.
class UnfilledWeightsScope {
 public:
  /// The layers store their matrices as `dtype`, and still compute in float32. With `will_quantize`, the owner replaces
  /// them with 8-bit ones before it touches their memory.
  explicit UnfilledWeightsScope(at::ScalarType dtype = at::kFloat, bool will_quantize = false)
      : outer_(std::exchange(innermost(), this)), dtype_(dtype), width_(will_quantize ? 1 : c10::elementSize(dtype)) {}
  UnfilledWeightsScope(const UnfilledWeightsScope&) = delete;
  UnfilledWeightsScope& operator=(const UnfilledWeightsScope&) = delete;
  ~UnfilledWeightsScope() { innermost() = outer_; }

  static bool is_active() { return innermost() != nullptr; }
  /// Returns nothing unless matrices are to be stored in 16 bits.
  static std::optional<at::ScalarType> narrow_dtype() {
    return is_active() && innermost()->dtype_ != at::kFloat ? std::optional(innermost()->dtype_) : std::nullopt;
  }

  static double bytes_per_weight() { return static_cast<double>(is_active() ? innermost()->width_ : sizeof(float)); }

  /// Counts a weight that is about to be allocated. The system overcommits memory and kills the process that
  /// fills it, so a model that cannot fit is refused here.
  static void count_weight(int64_t rows, int64_t columns) {
    if (UnfilledWeightsScope* scope = innermost()) {
      scope->bytes_ += static_cast<double>(rows) * static_cast<double>(columns) * bytes_per_weight();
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
  at::ScalarType dtype_;
  size_t width_;
  double bytes_ = 0;
};

}  // namespace stoker
