#include "kernels/cpu/dispatch.h"

#include <algorithm>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <ATen/Version.h>

#include <stoker/runtime/autocast.h>

#include "torch_compat/cpu_tensors.h"
#include "torch_compat/dispatch_keys.h"

namespace stoker {
namespace {

const simd::Kernels* chosen_kernels() {
#ifdef __x86_64__
  static const simd::Kernels* const chosen = []() -> const simd::Kernels* {
    const std::string capability = at::get_cpu_capability();
    if (capability == "AVX512") {
      return &simd::avx512_kernels();
    }
    return capability == "AVX2" ? &simd::avx2_kernels() : nullptr;
  }();
  return chosen;
#else
  return nullptr;
#endif
}

}  // namespace

bool has_cpu_kernels() {
  return chosen_kernels() != nullptr;
}

bool cpu_emulates_bfloat16() {
#ifdef __x86_64__
  // Every processor with AMX has AVX512-BF16 too.
  constexpr unsigned kAvx512Bf16 = 1U << 5U;
  unsigned features = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
  return at::get_cpu_capability() != "AVX512" || (features & kAvx512Bf16) == 0;
#else
  return false;
#endif
}

bool fit_cpu_kernels(at::ArrayRef<at::Tensor> tensors) {
  return has_cpu_kernels() && !is_jit_tracing() && std::ranges::all_of(tensors, [](const at::Tensor& each) {
           return !each.defined() || is_ordinary_cpu_float(each);
         });
}

bool fit_cpu_kernels_mixed(at::ArrayRef<at::Tensor> tensors) {
  return autocast_dtype(at::kCPU) == at::kBFloat16 ? fit_cpu_gradients(tensors) : fit_cpu_kernels(tensors);
}

bool fit_cpu_gradients(at::ArrayRef<at::Tensor> tensors) {
  return has_cpu_kernels() && !is_jit_tracing() && std::ranges::all_of(tensors, [](const at::Tensor& each) {
           return !each.defined() || is_ordinary_cpu_float(each) ||
                  (each.is_cpu() && each.scalar_type() == at::kBFloat16 && is_ordinary_tensor(each));
         });
}

const simd::Kernels& cpu_kernels() {
  return *chosen_kernels();
}

}  // namespace stoker
