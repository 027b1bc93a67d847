#include "pretrained/shards.h"

#include <set>
#include <string>
#include <vector>

#include <fmt/format.h>

#include <stoker/io/text_file.h>

#include "core/json/json_values.h"
#include "io/files/file.h"
#include "io/safetensors/weight_files.h"
#include "nn/layers/layer.h"

namespace stoker::models {
namespace {

int64_t bytes_of_tensor(const at::Tensor& tensor) {
  return tensor.numel() * tensor.element_size();
}

std::vector<TensorDict> cut_into_shards(const TensorDict& weights, int64_t max_bytes) {
  std::vector<TensorDict> shards(1);
  int64_t bytes = 0;
  for (const auto& [name, tensor] : weights) {
    if (bytes > 0 && bytes + bytes_of_tensor(tensor) > max_bytes) {
      shards.emplace_back();
      bytes = 0;
    }
    shards.back().set(name, tensor);
    bytes += bytes_of_tensor(tensor);
  }
  return shards;
}

bool is_shard_name(std::string_view name) {
  constexpr std::string_view kExample = "model-00001-of-00002.safetensors";
  return name.size() == kExample.size() && name.starts_with("model-") && name.ends_with(".safetensors") &&
         name.find("-of-") == kExample.find("-of-");
}

/// Returns the files' names. An earlier save stays whole until all are written, and never loads mixed with this one.
std::set<std::string> save_with_index(const std::vector<TensorDict>& shards, const DeferredTensors& weights,
                                      const std::filesystem::path& folder, const std::string& index_name) {
  const auto staged = [&](const std::string& file) { return folder / (file + std::string(kPartialSuffix)); };
  nlohmann::json index;
  int64_t bytes = 0;
  std::set<std::string> files;
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string file = fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
    save_deferred({shards[i], weights.make}, staged(file), {{"format", "pt"}});
    files.insert(file);
    for (const auto& [name, tensor] : shards[i]) {
      index["weight_map"][name] = file;
      bytes += bytes_of_tensor(tensor);
    }
  }
  index["metadata"]["total_size"] = bytes;
  remove_tree(folder / index_name);
  for (const std::string& file : files) {
    rename_durably(staged(file), folder / file);
  }
  write_text_file(folder / index_name, dump_json(index, 2) + "\n");
  files.insert(index_name);
  return files;
}

}  // namespace

void save_in_shards(const DeferredTensors& weights, const std::filesystem::path& folder, int64_t max_shard_bytes) {
  const std::vector<TensorDict> shards = cut_into_shards(weights.outlines, max_shard_bytes);
  const std::string index_name = std::string(detail::kWeightsFile) + kShardIndexSuffix;
  std::set<std::string> written = {detail::kWeightsFile};
  if (shards.size() == 1) {
    save_deferred(weights, folder / detail::kWeightsFile, {{"format", "pt"}});
  } else {
    written = save_with_index(shards, weights, folder, index_name);
  }
  for (const std::string& name : list_folder(folder)) {
    if ((name == detail::kWeightsFile || name == index_name || is_shard_name(name)) && !written.contains(name)) {
      remove_tree(folder / name);
    }
  }
}

}  // namespace stoker::models
