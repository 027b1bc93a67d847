#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/tensors/deferred_tensors.h"
#include "core/tensors/tensor_encoding.h"
#include "io/files/file.h"
#include "io/safetensors/safetensors_header.h"

namespace stoker {

/// A shard index is named after the file that it replaces, with this suffix.
inline constexpr const char* kShardIndexSuffix = ".index.json";

/// Leaves the file at its data. Throws an `Error` with the reason alone.
SafetensorsHeader read_safetensors_header(InputFile& file);

/// Reads only the header, and keeps the file open. It is for dense tensors, and for one thread.
DeferredTensors open_safetensors(const std::filesystem::path& path);
void save_deferred(const DeferredTensors& tensors, const std::filesystem::path& path,
                   const std::map<std::string, std::string>& metadata);

/// Returns the tensors as a file of weights holds them, which `transformers` wants marked as PyTorch's.
EncodedTensors encode_weights(const TensorDict& weights);

/// Returns whether the file has exactly the bytes that `save_safetensors` would write. It is false where it cannot be
/// read.
bool holds_safetensors(const std::filesystem::path& path, const EncodedTensors& contents);

}  // namespace stoker
