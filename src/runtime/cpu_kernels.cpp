#include "runtime/cpu_kernels.h"

#include <algorithm>

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/TracerMode.h>
#include <ATen/Version.h>

namespace stoker {
namespace {

const kernels::Kernels* chosen_kernels() {
#ifdef __x86_64__
  static const kernels::Kernels* const chosen = []() -> const kernels::Kernels* {
    const std::string capability = at::get_cpu_capability();
    if (capability == "AVX512") {
      return &kernels::avx512_kernels();
    }
    return capability == "AVX2" ? &kernels::avx2_kernels() : nullptr;
  }();
  return chosen;
#else
  return nullptr;
#endif
}

bool is_ordinary_float(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.scalar_type() == at::kFloat && tensor.layout() == at::kStrided &&
         !tensor.is_nested() && !at::isTensorSubclassLike(tensor) && !tensor.is_neg() && !tensor._is_zerotensor() &&
         tensor.numel() > 0 && !tensor._fw_grad(0).defined();
}

}  // namespace

bool has_cpu_kernels() {
  return chosen_kernels() != nullptr;
}

bool fit_cpu_kernels(at::ArrayRef<at::Tensor> tensors) {
  return has_cpu_kernels() && !at::tracer::impl::is_dispatch_enabled() &&
         std::ranges::all_of(tensors,
                             [](const at::Tensor& each) { return !each.defined() || is_ordinary_float(each); });
}

const kernels::Kernels& cpu_kernels() {
  return *chosen_kernels();
}

}  // namespace stoker
