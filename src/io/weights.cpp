#include "io/weights.h"

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "core/tensors/ties.h"
#include "io/exported/export_archive.h"
#include "io/safetensors/weight_files.h"
#include "io/torch_files/torch_file.h"
#include "io/torch_files/torch_storages.h"
#include "runtime/platform/paths.h"

namespace stoker {
namespace {

TensorDict read_exported_weights(const std::filesystem::path& path) try {
  TensorDict weights;
  const exported::Archive archive(path, weights);
  return weights;
} catch (const std::exception&) {
  rethrow_as<IoError>(fmt::format("cannot read '{}'", to_utf8(path)));
}

void save_into_archive(const Model& model, const std::filesystem::path& path) {
  const auto* writer = dynamic_cast<const exported::WritesArchive*>(&model);
  if (writer == nullptr) {
    throw ArgumentError(
        fmt::format("cannot write '{}': only a model of from_exported has a graph; name the file .pt or .safetensors",
                    to_utf8(path)));
  }
  writer->save_archive(path);
}

}  // namespace

TensorDict read_weights_file(const std::filesystem::path& path, std::string_view prefix) {
  if (exported::is_export_archive(path)) {
    return read_exported_weights(path);
  }
  return is_torch_file(path) ? load_torch_file(path, prefix) : load_safetensors(path).tensors;
}

void save_weights(const Model& model, const std::filesystem::path& path) {
  if (to_lower(to_utf8(path.extension())) == ".pt2") {
    save_into_archive(model, path);
    return;
  }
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
