#pragma once

#include <filesystem>
#include <string_view>

#include <stoker/core/tensor_dict.h>

namespace stoker {

/// Returns whether the name is one that Python users give to `torch.load`.
bool is_torch_file_name(const std::filesystem::path& path);

/// Reads the state dict in a file of `torch.save` or `torch::save`, and no other tensor of it. With a `prefix`, it
/// returns the tensors whose names begin with that, either after the keys of the dicts that they are in or within the
/// state dict. Otherwise it drops the prefixes of DDP and `torch.compile` from the names.
TensorDict load_torch_file(const std::filesystem::path& path, std::string_view prefix = {});

/// Writes a dict that `torch.load` reads with `weights_only`. Tied tensors share one storage.
void save_torch_file(const TensorDict& tensors, const std::filesystem::path& path);

}  // namespace stoker
