#include "kernels/cpu/shared_sum.h"

#include <algorithm>

namespace stoker::fused::cpu {

SharedSum::SharedSum(int64_t parts, at::IntArrayRef shape) {
  for (int64_t part = 0; part < parts; ++part) {
    const at::Tensor& copy = copies_.emplace_back(empty_floats(shape));
    std::fill_n(mutable_floats_of(copy), copy.numel(), 0.0F);
  }
}

int64_t SharedSum::affordable_parts(int64_t parts, const at::Tensor& like) {
  constexpr int64_t kMostInCopies = int64_t{1} << 24;
  return std::min(parts, std::max<int64_t>(kMostInCopies / like.numel(), 2));
}

at::Tensor SharedSum::total() const {
  for (int64_t part = 1; part < std::ssize(copies_); ++part) {
    cpu_kernels().add(of(part), copies_.front().numel(), of(0));
  }
  return copies_.front();
}

}  // namespace stoker::fused::cpu
