#pragma once

#include <ATen/core/Tensor.h>

namespace stoker::exported {

/// Maps the device and the floating-point dtype that a model was exported with to those that it has now.
struct Placement {
  at::Device exported_device = at::kCPU;
  at::Device device = at::kCPU;
  at::ScalarType exported_dtype = at::kFloat;
  at::ScalarType dtype = at::kFloat;

  at::Device of(at::Device literal) const { return literal.type() == exported_device.type() ? device : literal; }
  at::ScalarType of(at::ScalarType literal) const { return literal == exported_dtype ? dtype : literal; }
  bool operator==(const Placement&) const = default;
};

}  // namespace stoker::exported
