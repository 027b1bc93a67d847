#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <c10/core/Device.h>

namespace stoker {

/// Records this thread's operators, and a CUDA device's kernels, with LibTorch's profiler. Only one can exist at a
/// time.
class TorchProfiler {
 public:
  explicit TorchProfiler(at::Device device);
  TorchProfiler(const TorchProfiler&) = delete;
  TorchProfiler& operator=(const TorchProfiler&) = delete;
  ~TorchProfiler();

  /// Returns a named span of the trace, which ends with the pointer.
  static std::shared_ptr<void> span(std::string_view name);
  /// Stops, and writes Chrome's trace format.
  void save(const std::string& path);

 private:
  bool is_running_ = true;
};

}  // namespace stoker
