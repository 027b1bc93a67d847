#include "runtime/backends/cuda.h"

namespace stoker {

void collect_cuda_ipc_handles() {}

}  // namespace stoker
