#pragma once

#include <vector>

#include <ATen/core/Tensor.h>

namespace stoker {

/// The L2 norm of each tensor, with one wait for each device. It is finite only where the tensor is.
std::vector<double> l2_norms(const std::vector<at::Tensor>& tensors);

void scale_gradients(const std::vector<at::Tensor>& parameters, double factor);

}  // namespace stoker
