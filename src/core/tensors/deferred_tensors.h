#pragma once

#include <functional>
#include <string>

#include <ATen/ops/empty.h>

#include <stoker/core/tensor_dict.h>

namespace stoker {

/// Lists tensors that are read or computed one at a time, so that a large model is never in memory twice.
struct DeferredTensors {
  /// These give each shape and dtype. Those on the meta device have no values.
  TensorDict outlines{};
  /// It is called only for those.
  std::function<at::Tensor(const std::string& name)> make{};

  at::Tensor operator[](const std::string& name) const {
    return make && outlines[name].is_meta() ? make(name) : outlines[name];
  }
};

inline at::Tensor tensor_outline(at::IntArrayRef shape, at::ScalarType dtype) {
  return at::empty(shape, at::device(at::kMeta).dtype(dtype));
}

}  // namespace stoker
