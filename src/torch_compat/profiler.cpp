#include "torch_compat/profiler.h"

#include <set>

#include <ATen/record_function.h>
#include <torch/csrc/autograd/profiler_kineto.h>

#include <stoker/core/error.h>

namespace stoker {

namespace profiler = torch::autograd::profiler;

TorchProfiler::TorchProfiler(at::Device device) {
  using torch::profiler::impl::ActivityType;
  if (torch::profiler::impl::profilerEnabled()) {
    throw ArgumentError("LibTorch's profiler is already running");
  }
  const profiler::ProfilerConfig config(profiler::ProfilerState::KINETO, /*report_input_shapes=*/true);
  const std::set activities{ActivityType::CPU, device.is_cuda() ? ActivityType::CUDA : ActivityType::CPU};
  profiler::prepareProfiler(config, activities);
  profiler::enableProfiler(config, activities);
}

TorchProfiler::~TorchProfiler() {
  try {
    if (is_running_) {
      profiler::disableProfiler();
    }
  } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): this is another thread, and the trace is not wanted.
  }
}

std::shared_ptr<void> TorchProfiler::span(std::string_view name) {
  auto record = std::make_shared<at::RecordFunction>(at::RecordScope::USER_SCOPE);
  if (record->isActive()) {
    record->before(std::string(name), c10::ArrayRef<const c10::IValue>());
  }
  return record;
}

void TorchProfiler::save(const std::string& path) {
  is_running_ = false;
  profiler::disableProfiler()->save(path);
}

}  // namespace stoker
