#pragma once

#include <filesystem>

#include <stoker/core/logger.h>
#include <stoker/core/tensor_dict.h>

namespace stoker {

struct ArrayOptions {
  /// Receives a warning for each array of texts or Python objects, which is left out.
  Logger logger{};
};

/// Reads the named arrays of a .npz or .safetensors file, or of a folder of .npy files. A single .npy file gives one
/// array, named after the file. The format is told by the contents, and a malformed file is an `IoError`.
///
/// An array of 16 MiB or more is mapped instead of loaded, unless it is compressed or big-endian. So it may be larger
/// than memory, and its file must not change while it lives. Writing to the tensor never changes the file.
TensorDict load_arrays(const std::filesystem::path& path, const ArrayOptions& options = {});

/// Writes a file for `numpy.load`. NumPy has no bfloat16, so that is written as float32. After a crash, the file is
/// either the old one or the whole new one.
void save_npy(const at::Tensor& tensor, const std::filesystem::path& path);

}  // namespace stoker
