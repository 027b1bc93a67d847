#include "io/weights.h"

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>

#include "core/tensors/ties.h"
#include "io/safetensors/weight_files.h"
#include "io/torch_files/torch_file.h"
#include "io/torch_files/torch_storages.h"
#include "runtime/platform/paths.h"

namespace stoker {

TensorDict read_weights_file(const std::filesystem::path& path, std::string_view prefix) {
  return is_torch_file(path) ? load_torch_file(path, prefix) : load_safetensors(path).tensors;
}

void save_weights(const Model& model, const std::filesystem::path& path) {
  if (is_torch_file_name(path)) {
    save_torch_file(all_model_tensors(model), path);  // Python's `load_state_dict` wants each name of a tied weight.
    return;
  }
  const EncodedTensors encoded = encode_weights(state_dict(model));
  save_safetensors(encoded.tensors, path, encoded.metadata);
}

LoadReport load_weights(Model& model, const std::filesystem::path& path, const LoadOptions& options) {
  const TensorDict tensors = read_weights_file(path, options.prefix);
  try {
    return load_state_dict(model, tensors, options);
  } catch (const ModelError& error) {
    throw ModelError(fmt::format("loading '{}': {}", to_utf8(path), error.what()));
  }
}

}  // namespace stoker
