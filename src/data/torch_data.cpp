#include <stoker/data/torch_data.h>

#include "runtime/scopes.h"

namespace stoker::detail {

void run_keeping_global_rng(const std::function<void()>& action) {
  const ScopeExit rng([before = capture_global_rng(at::kCPU)] { restore_global_rng(before, at::kCPU); });
  action();
}

}  // namespace stoker::detail
