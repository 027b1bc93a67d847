#include <utility>

#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "runtime/backends/process_groups.h"
#include "runtime/launch.h"

namespace stoker {

ProcessGroup make_nccl_group(const c10::intrusive_ptr<c10d::Store>& store, std::chrono::milliseconds timeout) {
  auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = timeout;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, static_cast<int>(launch().rank),
                                                     static_cast<int>(launch().world_size), std::move(options));
}

}  // namespace stoker
