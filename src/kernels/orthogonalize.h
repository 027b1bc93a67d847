#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>

namespace stoker::fused {

/// Each step maps every singular value s to a s + b s^3 + c s^5. The defaults are those of Jordan et al. (2024).
struct NewtonSchulz {
  int64_t steps = 5;
  std::array<double, 3> coefficients = {3.4445, -4.775, 2.0315};
  /// A matrix is first divided by its norm, or by this if that is larger.
  double epsilon = 1e-7;
};

/// Moves the singular values of each contiguous matrix near to 1, in place.
void orthogonalize(const std::vector<at::Tensor>& matrices, const NewtonSchulz& iteration);

}  // namespace stoker::fused
