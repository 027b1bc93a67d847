#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <stoker/core/model_source.h>
#include <stoker/core/tensor_dict.h>

#include "core/tensors/deferred_tensors.h"
#include "io/files/size_limits.h"

namespace stoker::models {

/// Reads the files of one saved model, in a folder or behind a `ModelSource`.
class ModelFiles {
 public:
  /// A folder wins over a name. Throws an `IoError` where `folder_or_name` can be neither.
  ModelFiles(std::string folder_or_name, std::shared_ptr<ModelSource> source);

  const std::string& name() const { return name_; }
  bool has(const std::string& file) const { return find(file).has_value(); }
  nlohmann::json read_config() const;
  /// Returns nothing if there is no such file.
  std::optional<nlohmann::json> read_object(const std::string& file, uint64_t max_bytes = kMaxSettingsBytes) const;
  /// Reads from model.safetensors or else pytorch_model.bin, or from the shards that its index lists.
  TensorDict read_weights() const;
  /// Finds the same tensors, but reads each only when it is asked for. A pytorch_model.bin is read at once.
  DeferredTensors open_weights() const;
  std::optional<std::filesystem::path> find(const std::string& file) const;

 private:
  /// Lists each file of weights with the tensors to take from it. An empty list stands for all.
  using Shards = std::map<std::filesystem::path, std::vector<std::string>>;

  Shards find_shards() const;
  void check_fit_in_memory(const Shards& shards) const;

  std::string name_;
  std::shared_ptr<ModelSource> source_;  // It is null for a folder.
};

}  // namespace stoker::models
