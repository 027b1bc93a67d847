#include <cstdlib>
#include <sstream>

#include <fmt/format.h>

#include "runtime/backends/cuda.h"
#include "runtime/platform/network.h"

namespace stoker {

void collect_cuda_ipc_handles() {}

// Without the toolkit, a GPU is known only by its host and its number there, which CUDA_VISIBLE_DEVICES hides.
std::string cuda_device_identity(at::Device device) {
  std::string gpu = std::to_string(device.index());
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    std::istringstream list(visible);
    for (int index = 0; index <= device.index(); ++index) {
      std::getline(list, gpu, ',');
    }
  }
  return fmt::format("{}/{}", platform::host_name(), gpu);
}

}  // namespace stoker
