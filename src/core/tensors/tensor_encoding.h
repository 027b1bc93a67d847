#pragma once

#include <map>
#include <string>

#include <stoker/core/tensor_dict.h>

namespace stoker {

/// Returns whether the tensor is an array of plain numbers, and so neither sparse nor quantized.
inline bool is_dense(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_quantized();
}

inline constexpr const char* kEncodingsKey = "stoker.encodings";

/// Holds tensors of any kind, encoded as dense tensors of the dtypes that safetensors has. docs/checkpoint-format.md
/// describes the encoding.
struct EncodedTensors {
  TensorDict tensors{};
  /// The entry `kEncodingsKey` says how to put each of the other kinds together again.
  std::map<std::string, std::string> metadata{};
};

EncodedTensors encode_tensors(const TensorDict& tensors);
/// Throws an `Error` or a `c10::Error` where the parts do not make a valid tensor.
TensorDict decode_tensors(EncodedTensors encoded);

/// Returns the tensor's values contiguously on the CPU. A sparse one is made dense.
at::Tensor as_plain_bytes(const at::Tensor& tensor);
/// Returns a copy that shares no memory with the tensor.
at::Tensor copy_on_cpu(const at::Tensor& tensor);
/// Returns whether both have the same layout, dtype, shape and bits, on whatever device.
bool are_identical(const at::Tensor& a, const at::Tensor& b);

}  // namespace stoker
