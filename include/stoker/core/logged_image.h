#pragma once

#include <string>

#include <ATen/core/Tensor.h>

namespace stoker {

struct LoggedImage {
  /// The shape is [3, height, width], [1, height, width] or [height, width]. The values are uint8, or floating-point
  /// numbers from 0 to 1. A callback always receives uint8 with a channel dimension, on the CPU.
  at::Tensor pixels{};
  std::string caption{};
};

}  // namespace stoker
