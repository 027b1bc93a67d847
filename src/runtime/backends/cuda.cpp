#include "runtime/backends/cuda.h"

#include <torch/csrc/CudaIPCTypes.h>

namespace stoker {

void collect_cuda_ipc_handles() {
  torch::CudaIPCCollect();
}

}  // namespace stoker
