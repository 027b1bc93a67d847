#pragma once

#include <map>
#include <string>
#include <vector>

#include <stoker/core/tensor_dict.h>

namespace stoker {

/// Keeps each batch's tensors on the CPU, and joins them once at the end.
class PredictionStore {
 public:
  /// Copies, since a loader or a model may use its buffers again. Undefined tensors are passed over.
  void add(const TensorDict& tensors);
  /// Joins along the first dimension, padding the others. Throws where only some batches had a name.
  TensorDict join() const;

 private:
  std::map<std::string, std::vector<at::Tensor>> pieces_;
  size_t batches_ = 0;
};

}  // namespace stoker
