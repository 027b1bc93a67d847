#include "pretrained/model_files.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <vector>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/runtime/memory.h>

#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "io/files/file.h"
#include "io/safetensors/weight_files.h"
#include "io/torch_files/torch_storages.h"
#include "io/weights.h"

namespace stoker::models {
namespace {

nlohmann::json read_json_object(const std::filesystem::path& path, uint64_t max_bytes) {
  try {
    return JsonObject::parse(InputFile(path).read_rest(max_bytes)).json();
  } catch (const ArgumentError&) {
    rethrow_as<IoError>(fmt::format("reading '{}'", to_utf8(path)));
  }
}

/// Returns the names of the tensors in each shard.
std::map<std::string, std::vector<std::string>> read_shard_index(const std::filesystem::path& path) {
  const nlohmann::json weight_map = read_json_object(path, kMaxSettingsBytes).value("weight_map", nlohmann::json());
  if (!weight_map.is_object()) {
    throw IoError(fmt::format("'{}' has no weight_map", to_utf8(path)));
  }
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto& item : weight_map.items()) {
    const std::string shard = as_plain_text(item.value());
    // An index from elsewhere must not reach other files on this machine.
    if (!is_plain_file_name(shard) || !(shard.ends_with(".safetensors") || shard.ends_with(".bin"))) {
      throw IoError(fmt::format("'{}' lists '{}', which is not the name of a file of weights beside it", to_utf8(path),
                                shorten(shard)));
    }
    shards[shard].push_back(item.key());
  }
  return shards;
}

void take_from_shard(const TensorDict& shard, const std::filesystem::path& path, const std::vector<std::string>& names,
                     TensorDict& weights) {
  for (const std::string& name : names.empty() ? shard.names() : names) {
    if (!shard.contains(name)) {
      throw IoError(fmt::format("'{}' lacks the tensor '{}', which the index puts there", to_utf8(path), name));
    }
    weights.set(name, shard[name]);
  }
}

/// A name on the Hub is "model" or "owner/model".
bool can_only_be_a_path(const std::string& name) {
  return name.empty() || name.find_first_of("./~") == 0 || name.find('\\') != std::string::npos ||
         std::ranges::count(name, '/') > 1;
}

}  // namespace

ModelFiles::ModelFiles(std::string folder_or_name, std::shared_ptr<ModelSource> source)
    : name_(std::move(folder_or_name)), source_(std::move(source)) {
  if (is_folder(name_)) {
    source_ = nullptr;
  } else if (path_exists(name_)) {
    throw IoError(fmt::format("'{}' is a file; give the folder that holds the model's config.json", name_));
  } else if (can_only_be_a_path(name_)) {
    throw IoError(fmt::format("there is no folder '{}' to load a model from", name_));
  } else if (!source_) {
    throw IoError(
        fmt::format("there is no folder '{}'; to load a model by name, give from_pretrained a source, such as "
                    "stoker::hub::Source of <stoker/hub/download.h>",
                    name_));
  }
}

std::optional<std::filesystem::path> ModelFiles::find(const std::string& file) const {
  if (source_) {
    return source_->find(name_, file);
  }
  const std::filesystem::path path = std::filesystem::path(name_) / file;
  return path_exists(path) ? std::optional(path) : std::nullopt;
}

std::optional<nlohmann::json> ModelFiles::read_object(const std::string& file, uint64_t max_bytes) const {
  const auto path = find(file);
  return path ? std::optional(read_json_object(*path, max_bytes)) : std::nullopt;
}

nlohmann::json ModelFiles::read_config() const {
  if (auto config = read_object("config.json")) {
    return *std::move(config);
  }
  if (has("adapter_config.json")) {
    throw IoError(fmt::format("'{}' holds only an adapter; load its base model, then the adapter into that", name_));
  }
  if (!source_ && has("manifest.json")) {
    throw IoError(fmt::format(
        "'{}' is a checkpoint, which has no config.json; resume from it, or give the output_dir of a finished run",
        name_));
  }
  throw IoError(fmt::format("'{}' has no config.json, so it is not a saved model", name_));
}

ModelFiles::Shards ModelFiles::find_shards() const {
  for (const std::string whole : {"model.safetensors", "pytorch_model.bin"}) {
    if (const auto path = find(whole)) {
      return {{*path, {}}};
    }
    if (const auto index = find(whole + kShardIndexSuffix)) {
      Shards shards;
      for (const auto& [shard, names] : read_shard_index(*index)) {
        const auto path = find(shard);
        if (!path) {
          throw IoError(fmt::format("'{}' lacks the shard '{}', which its index lists", name_, shard));
        }
        std::ranges::copy(names, std::back_inserter(shards[*path]));
      }
      return shards;
    }
  }
  throw IoError(fmt::format("'{}' has no model.safetensors or pytorch_model.bin, whole or in shards", name_));
}

void ModelFiles::check_fit_in_memory(const Shards& shards) const {
  uint64_t bytes = 0;
  for (const auto& [path, names] : shards) {
    bytes += names.empty() ? 0 : InputFile(path).size();
  }
  if (const uint64_t memory = host_memory_bytes(); bytes > memory) {
    throw IoError(
        fmt::format("the shards of '{}' are together more than this machine's memory of {} bytes", name_, memory));
  }
}

TensorDict ModelFiles::read_weights() const {
  const Shards shards = find_shards();
  check_fit_in_memory(shards);
  TensorDict weights;
  for (const auto& [path, names] : shards) {
    take_from_shard(read_weights_file(path), path, names, weights);
  }
  return weights;
}

DeferredTensors ModelFiles::open_weights() const {
  TensorDict outlines;
  std::map<std::string, std::shared_ptr<DeferredTensors>> sources;
  const Shards shards = find_shards();
  if (!shards.empty() && is_torch_file(shards.begin()->first)) {  // These can only be read whole.
    check_fit_in_memory(shards);
  }
  for (const auto& [path, names] : shards) {
    const auto shard = std::make_shared<DeferredTensors>(is_torch_file(path) ? DeferredTensors{read_weights_file(path)}
                                                                             : open_safetensors(path));
    take_from_shard(shard->outlines, path, names, outlines);
    for (const std::string& name : names.empty() ? shard->outlines.names() : names) {
      sources[name] = shard;
    }
  }
  return {std::move(outlines),
          [sources = std::move(sources)](const std::string& name) { return (*sources.at(name))[name]; }};
}

}  // namespace stoker::models
