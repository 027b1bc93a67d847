#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace stoker {

/// Finds the files of models that are named, as on the Hugging Face Hub. `stoker::hub` has one that downloads them.
class ModelSource {
 public:
  virtual ~ModelSource() = default;

  /// Where `file` of `model` lies on this machine, or nothing where the model has no such file.
  /// Throws an `IoError` where there is no such model, or it cannot be reached.
  virtual std::optional<std::filesystem::path> find(const std::string& model, const std::string& file) = 0;
};

}  // namespace stoker
