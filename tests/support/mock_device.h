#pragma once

#include <atomic>
#include <cstdint>

#include "support/testing.h"

namespace stoker::test {

/// An accelerator called "mock", which computes on the CPU. Like MPS, it has no float64 and none of the fused
/// optimizers. Like CUDA, it has streams, events, pinned memory and a generator of its own. It never finishes its work
/// until the host waits for it, and it counts the waits.
struct MockDevice {
  std::atomic<int64_t> waits = 0;
  /// From pinned memory, on a stream other than the one that computes, which was then made to wait for it.
  std::atomic<int64_t> overlapped_uploads = 0;
  std::atomic<int64_t> cache_emptyings = 0;
  std::atomic<int64_t> fused_steps = 0;
  std::atomic<int64_t> bytes_in_use = 0;
  std::atomic<int64_t> peak_bytes = 0;
  std::atomic<int64_t> capacity = INT64_MAX;
};

/// Makes it LibTorch's accelerator, for good. So it must come first in a process of its own.
MockDevice& install_mock_device();

/// Gives it the fused optimizers, as the CPU computes them.
void add_fused_kernels_to_mock_device();

}  // namespace stoker::test
