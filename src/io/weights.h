#pragma once

#include <filesystem>
#include <string_view>

#include <stoker/core/tensor_dict.h>

namespace stoker {

/// Reads a file of safetensors, `torch.save`, `torch::save` or `torch.export.save`, whatever its name. It may leave out
/// the tensors whose names do not begin with `prefix`.
TensorDict read_weights_file(const std::filesystem::path& path, std::string_view prefix = {});

}  // namespace stoker
