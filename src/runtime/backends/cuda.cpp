#include "runtime/backends/cuda.h"

#include <span>

#include <ATen/cuda/CUDAContextLight.h>
#include <fmt/ranges.h>
#include <torch/csrc/CudaIPCTypes.h>

namespace stoker {

void collect_cuda_ipc_handles() {
  torch::CudaIPCCollect();
}

std::string cuda_device_identity(at::Device device) {
  const cudaUUID_t& identity = at::cuda::getDeviceProperties(device.index())->uuid;
  return fmt::format("{:02x}",
                     fmt::join(std::span(reinterpret_cast<const uint8_t*>(identity.bytes), sizeof identity), ""));
}

}  // namespace stoker
