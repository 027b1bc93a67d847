#pragma once

namespace stoker {

/// Frees the device memory that other processes have finished with. Without CUDA, it does nothing.
void collect_cuda_ipc_handles();

}  // namespace stoker
