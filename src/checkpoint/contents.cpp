#include "checkpoint/contents.h"

#include <functional>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>
#include <stoker/io/text_file.h>

#include "checkpoint/layout.h"
#include "checkpoint/manifest.h"
#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "io/files/atomic_folder.h"
#include "io/files/file.h"
#include "io/files/size_limits.h"
#include "io/safetensors/weight_files.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

TensorDict copied_to_cpu(const TensorDict& tensors) {
  TensorDict copies;
  for (const auto& [name, tensor] : tensors) {
    copies.set(name, tensor.defined() ? copy_on_cpu(tensor) : tensor);
  }
  return copies;
}

void save_encoded(const EncodedTensors& contents, const fs::path& path) {
  save_safetensors(contents.tensors, path, contents.metadata);
}

std::string tensor_key(const std::string& part, const std::string& name) {
  return fmt::format("{}|{}", part, name);
}

void write_parts(const std::map<std::string, SavedState>& parts, const fs::path& folder) {
  nlohmann::json values = nlohmann::json::object();
  TensorDict tensors;
  for (const auto& [part, state] : parts) {
    values[part] = {{"values", state.values.json()}, {"tensors", state.tensors.names()}};
    for (const auto& [name, tensor] : state.tensors) {
      tensors.set(tensor_key(part, name), tensor);
    }
  }
  write_text_file(folder / layout::kPartValues, dump_json(values, 1) + "\n");
  save_encoded(encode_tensors(tensors), folder / layout::kPartTensors);
}

uint64_t stored_bytes(const EncodedTensors& encoded) {
  uint64_t bytes = 0;
  for (const auto& [name, tensor] : encoded.tensors) {
    bytes += static_cast<uint64_t>(tensor.numel()) * tensor.itemsize();
  }
  return bytes;
}

/// A hard link leaves each checkpoint intact, whichever of them is later moved or deleted.
void link_or_save(const EncodedTensors& contents, const fs::path& earlier, const fs::path& path) {
  std::error_code cannot_link;
  if (holds_safetensors(earlier, contents)) {
    fs::create_hard_link(platform::extended(earlier), platform::extended(path), cannot_link);
  }
  if (!path_exists(path)) {
    save_encoded(contents, path);
  }
}

/// Returns the format version that the files are in.
int64_t write_weights(const CheckpointContents& contents, const fs::path& folder, const fs::path& earlier) {
  constexpr uint64_t kLeastWorthSharing = 1U << 20U;
  TensorDict of_trained;
  TensorDict of_frozen;
  for (const auto& [name, tensor] : contents.weights) {
    (contents.frozen.contains(name) ? of_frozen : of_trained).set(name, tensor);
  }
  const EncodedTensors frozen = encode_weights(of_frozen);
  if (stored_bytes(frozen) < kLeastWorthSharing) {
    save_encoded(encode_weights(contents.weights), folder / layout::kWeights);
    return 1;
  }
  const EncodedTensors trained = encode_weights(of_trained);
  save_encoded(trained, folder / layout::kTrainedWeights);
  link_or_save(frozen, earlier.empty() ? earlier : earlier / layout::kFrozenWeights, folder / layout::kFrozenWeights);
  nlohmann::json index = {{"metadata", {{"total_size", stored_bytes(trained) + stored_bytes(frozen)}}}};
  for (const auto& [name, tensor] : contents.weights) {
    index["weight_map"][name] = contents.frozen.contains(name) ? layout::kFrozenWeights : layout::kTrainedWeights;
  }
  write_text_file(folder / layout::kWeightIndex, dump_json(index, 2) + "\n");
  return 2;
}

std::map<std::string, SavedState> read_parts(const fs::path& folder) {
  const JsonObject values = JsonObject::parse(InputFile(folder / layout::kPartValues).read_rest(max_data_bytes()));
  const TensorDict tensors = load_safetensors(folder / layout::kPartTensors).tensors;
  std::map<std::string, SavedState> parts;
  for (const auto& item : values.json().items()) {
    SavedState& state = parts[item.key()];
    state.values = read_member<JsonObject>(item.value(), "values");
    for (const std::string& name : read_member<std::vector<std::string>>(item.value(), "tensors")) {
      state.tensors.set(name, tensors[tensor_key(item.key(), name)]);
    }
  }
  return parts;
}

void publish(const fs::path& checkpoint, const std::function<void(const fs::path& staged)>& fill) {
  try {
    write_folder_atomically(checkpoint, fill);
  } catch (...) {
    rethrow_as<IoError>(fmt::format("saving '{}'", to_utf8(checkpoint)));
  }
}

}  // namespace

void CheckpointContents::detach_from_training() {
  weights = copied_to_cpu(weights);
  for (auto& [name, state] : parts) {
    state.tensors = copied_to_cpu(state.tensors);
  }
}

void CheckpointContents::write(const fs::path& checkpoint, const fs::path& earlier) const {
  publish(checkpoint, [&](const fs::path& staged) {
    Manifest manifest{.info = {.total_steps = trainer_state.total_steps(), .run_index = trainer_state.run_index},
                      .format_version = write_weights(*this, staged, earlier)};
    write_parts(parts, staged);
    write_text_file(staged / layout::kTrainerState, trainer_state.to_json_text());
    write_text_file(staged / layout::kSettings, dump_json(settings.json(), 2) + "\n");
    for (const char* name : layout::required_files(manifest.format_version)) {
      manifest.files[name] = FileDigest::of(staged / name);
    }
    for (const auto& [name, text] : model_files) {
      write_text_file(staged / name, text);
      manifest.files[name] = FileDigest::of(staged / name);
    }
    write_text_file(staged / Manifest::kFileName, manifest.to_text());
  });
}

CheckpointContents CheckpointContents::read(const fs::path& checkpoint) {
  try {
    return {.weights = load_safetensors(checkpoint / layout::kWeights).tensors,
            .trainer_state =
                TrainerState::from_json_text(InputFile(checkpoint / layout::kTrainerState).read_rest(max_data_bytes())),
            .settings = JsonObject::parse(InputFile(checkpoint / layout::kSettings).read_rest(max_data_bytes())),
            .parts = read_parts(checkpoint)};
  } catch (const Error&) {
    rethrow_as<IoError>(fmt::format("reading the checkpoint '{}'", to_utf8(checkpoint)));
  }
}

void copy_checkpoint(const fs::path& from, const fs::path& to) {
  publish(to, [&](const fs::path& staged) {
    fs::copy(platform::extended(from), platform::extended(staged), fs::copy_options::recursive);
  });
}

}  // namespace stoker
