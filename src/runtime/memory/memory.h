#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string_view>
#include <thread>

#include <c10/core/Device.h>

#include <stoker/core/metrics.h>
#include <stoker/runtime/memory.h>

namespace stoker {

/// Tracks the memory use of the host and of one device, starting at construction. Watches may overlap.
class MemoryWatch {
 public:
  explicit MemoryWatch(at::Device device);
  MemoryWatch(const MemoryWatch&) = delete;
  MemoryWatch& operator=(const MemoryWatch&) = delete;
  ~MemoryWatch();

  /// Returns the metrics so far, in bytes, under names such as `<stage>_mem_cpu_alloc_delta`.
  Metrics report(std::string_view stage);

 private:
  struct Use {
    int64_t at_start = 0;
    int64_t now = 0;
    int64_t peak = 0;
  };

  /// The caller must hold the mutex.
  void sample();

  at::Device device_;
  Use host_;
  Use on_device_;
  int64_t process_peak_at_start_;
  bool is_stopping_ = false;
  std::condition_variable stop_;
  std::thread sampler_;
};

}  // namespace stoker
