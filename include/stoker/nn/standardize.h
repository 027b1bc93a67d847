#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <stoker/core/model.h>
#include <stoker/data/dataset.h>

namespace stoker {

struct StandardizeOptions {
  /// Names the input fields to standardise.
  std::vector<std::string> inputs{"inputs"};
  /// Names the field of regression targets, such as "labels", to standardise too.
  std::string target{};
  /// Each position along this dimension of a batch has its own mean and deviation. Use 1 for the channels of images.
  /// A field with one number for each sample has one mean.
  int64_t feature_dim = -1;
};

/// Returns a model that gives `model` its fields at zero mean and unit variance, as measured in one pass over
/// `train_dataset`. The loss is in those units, but predictions and metrics are in the target's own. The statistics are
/// buffers named "standardizer.*", so checkpoints and model.safetensors hold them.
std::shared_ptr<Model> standardized(std::shared_ptr<Model> model, const Dataset& train_dataset,
                                    const StandardizeOptions& options = {});

/// Rebuilds such a model from its model.safetensors, with the statistics, and loads the weights into `model`.
std::shared_ptr<Model> load_standardized(std::shared_ptr<Model> model, const std::filesystem::path& path);

}  // namespace stoker
