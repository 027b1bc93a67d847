#include "runtime/backends/cuda.h"

namespace stoker {

void collect_cuda_ipc_handles() {}

std::string cuda_device_identity(at::Device device) {
  return device.str();
}

}  // namespace stoker
