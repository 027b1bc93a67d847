#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <stoker/core/state_dict.h>
#include <stoker/core/tensor_dict.h>

namespace stoker {

struct SafetensorsFile {
  /// The tensors are on the CPU, and each owns its memory.
  TensorDict tensors{};
  std::map<std::string, std::string> metadata{};
};

/// Checks the whole header against the file's size before it allocates a tensor. A malformed file is an `IoError`. If
/// the file does not exist but `<path>.index.json` does, it reads the shards that the index lists.
SafetensorsFile load_safetensors(const std::filesystem::path& path);

/// Takes tensors of any layout on any device, and writes them dense. After a crash, the file is either the old one or
/// the whole new one.
void save_safetensors(const TensorDict& tensors, const std::filesystem::path& path,
                      const std::map<std::string, std::string>& metadata = {});

/// Writes the model's `state_dict` as Python's `safetensors` and `transformers` expect it. A sparse or quantized buffer
/// is stored as its parts, which `load_safetensors` puts together again. If the name ends in .pt or .pth, or is
/// pytorch_model.bin, the file is one for `torch.load` instead. If it ends in .pt2, the model must come from
/// `from_exported`, and the file is its archive with the new weights.
void save_weights(const Model& model, const std::filesystem::path& path);
/// Reads a file of safetensors, `torch.save`, `torch::save` or `torch.export.save`, and passes its tensors to
/// `load_state_dict`. No file can make it run code.
LoadReport load_weights(Model& model, const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace stoker
