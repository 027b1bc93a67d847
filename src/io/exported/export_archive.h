#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include <stoker/core/tensor_dict.h>

#include "io/torch_files/storage_views.h"

namespace stoker::exported {

/// Returns whether the file is an archive of `torch.export.save`, whatever its name.
bool is_export_archive(const std::filesystem::path& path);

/// A graph as `torch.export` serializes it, with the tensors that it needs beside the weights.
struct SerializedProgram {
  nlohmann::json json;
  TensorDict constants;
};

/// Holds all of a .pt2 file but its weights, so that they can be written back even once the file is gone. Errors give
/// the reason, but no file name.
class Archive {
 public:
  /// This limit is for each graph, and for each list of tensors.
  static constexpr uint64_t kMaxJsonBytes = 500'000'000;

  /// Fills `weights` with the parameters and the persistent buffers, on the CPU. Tied names get the same tensor.
  Archive(const std::filesystem::path& path, TensorDict& weights);

  /// Returns the graph that `torch.export.load` sees.
  SerializedProgram main_program() const;
  /// Returns the graph for training mode, which only `stoker_export` adds.
  std::optional<SerializedProgram> training_program() const;

  /// Writes the archive with these weights, each in the dtype that it was exported in.
  void save(const TensorDict& weights, const std::filesystem::path& path) const;

 private:
  struct StoredTensor {
    std::string record;
    StorageView view;
    bool requires_grad;
  };
  using StoredTensors = std::map<std::string, StoredTensor>;

  static StoredTensors list_tensors(const nlohmann::json& config, const std::string& folder);
  nlohmann::json parse(const std::string& record) const;

  StoredTensors weights_;
  std::map<std::string, int64_t> weight_record_bytes_;
  /// These are the bytes of every other record. The constants share their memory.
  TensorDict records_;
  std::map<std::string, TensorDict> constants_by_config_;
};

/// A model derives from this if it came from an archive, into which `save_weights` can write its weights.
class WritesArchive {
 public:
  virtual ~WritesArchive() = default;

  virtual void save_archive(const std::filesystem::path& path) const = 0;
};

}  // namespace stoker::exported
