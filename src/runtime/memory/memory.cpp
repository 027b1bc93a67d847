#include "runtime/memory/memory.h"

#include <algorithm>
#include <chrono>
#include <set>

#include <ATen/Context.h>
#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <fmt/format.h>

#include <stoker/runtime/device.h>

#include "runtime/backends/cuda.h"
#include "runtime/memory/block_pool.h"
#include "runtime/platform/memory.h"
#include "torch_compat/devices.h"

namespace stoker {
namespace {

constexpr std::chrono::milliseconds kSampleInterval{2};

/// Returns null if the device has no allocator that keeps statistics, or has not been used yet.
c10::DeviceAllocator* caching_allocator(at::Device device) {
  if (device.is_cpu() || device.is_mps()) {
    return nullptr;
  }
  auto* allocator = dynamic_cast<c10::DeviceAllocator*>(c10::GetAllocator(device.type()));
  return allocator != nullptr && allocator->initialized() ? allocator : nullptr;
}

c10::CachingAllocator::Stat device_bytes(at::Device device) {
  c10::CachingAllocator::Stat bytes;
  if (c10::DeviceAllocator* allocator = caching_allocator(device)) {
    // The first entry is the total over all pools.
    bytes = allocator->getDeviceStats(device.index()).allocated_bytes.front();
  } else if (device.is_mps()) {
    bytes.current = bytes.peak = mps_allocated_bytes();
  }
  return bytes;
}

struct LiveWatches {
  std::mutex mutex;
  std::set<MemoryWatch*> watches;
};

LiveWatches& live_watches() {
  static LiveWatches live;
  return live;
}

}  // namespace

void empty_cache(at::Device device) {
  if (c10::DeviceAllocator* allocator = caching_allocator(device)) {
    if (device.is_cuda()) {
      collect_cuda_ipc_handles();  // This comes first, because it returns their memory to the cache.
    }
    allocator->emptyCache();
    if (at::HostAllocator* pinned = at::getHostAllocator(device.type())) {
      pinned->empty_cache();
    }
  } else if (device.is_mps()) {
    empty_mps_cache();
  }
  BlockPool::of_process().release();
  platform::trim_heap();
}

uint64_t host_memory_bytes() {
  return platform::memory_limit();
}

MemoryWatch::MemoryWatch(at::Device device) : device_(device), process_peak_at_start_(platform::peak_resident_bytes()) {
  if (device.is_cuda()) {  // Otherwise the sampler could query an allocator that is half initialised.
    at::globalContext().lazyInitDevice(device.type());
  }
  const std::scoped_lock lock(live_watches().mutex);
  for (MemoryWatch* other : live_watches().watches) {  // The device has only one peak, which is about to be reset.
    other->sample();
  }
  if (c10::DeviceAllocator* allocator = caching_allocator(device)) {
    allocator->resetPeakStats(device.index());
  }
  sample();
  host_.at_start = host_.now;
  on_device_.at_start = on_device_.now;
  sampler_ = std::thread([this] {
    std::unique_lock sampling(live_watches().mutex);
    while (!stop_.wait_for(sampling, kSampleInterval, [this] { return is_stopping_; })) {
      sample();
    }
  });
  live_watches().watches.insert(this);
}

MemoryWatch::~MemoryWatch() {
  {
    const std::scoped_lock lock(live_watches().mutex);
    live_watches().watches.erase(this);
    is_stopping_ = true;
  }
  stop_.notify_all();
  sampler_.join();
}

void MemoryWatch::sample() {
  host_.now = platform::resident_bytes();
  // The system's own peak misses nothing between samples, but it describes this stage only if it rose during the stage.
  const int64_t process_peak = platform::peak_resident_bytes();
  host_.peak = std::max({host_.peak, host_.now, process_peak > process_peak_at_start_ ? process_peak : 0});
  const c10::CachingAllocator::Stat bytes = device_bytes(device_);
  on_device_.now = bytes.current;
  on_device_.peak = std::max(on_device_.peak, bytes.peak);
}

Metrics MemoryWatch::report(std::string_view stage) {
  const std::scoped_lock lock(live_watches().mutex);
  sample();
  Metrics metrics;
  const auto add = [&](std::string_view place, const Use& use) {
    const std::string name = fmt::format("{}{}mem_{}", stage, stage.empty() ? "" : "_", place);
    metrics[name + "_alloc_delta"] = static_cast<double>(use.now - use.at_start);
    metrics[name + "_peaked_delta"] = static_cast<double>(use.peak - use.now);
    metrics[name + "_peak"] = static_cast<double>(use.peak);
  };
  add("cpu", host_);
  if (!device_.is_cpu()) {
    add("gpu", on_device_);
  }
  return metrics;
}

}  // namespace stoker
