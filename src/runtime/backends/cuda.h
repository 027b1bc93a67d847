#pragma once

#include <string>

#include <c10/core/Device.h>

namespace stoker {

/// Frees the device memory that other processes have finished with. Without CUDA, it does nothing.
void collect_cuda_ipc_handles();

/// The same for one GPU in every process, whatever its number is there.
std::string cuda_device_identity(at::Device device);

}  // namespace stoker
