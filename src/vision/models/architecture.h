#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <torch/nn/module.h>

#include <stoker/nn/linear.h>
#include <stoker/vision/preprocessing.h>

#include "pretrained/config_reader.h"
#include "pretrained/model_saving.h"
#include "pretrained/transformer.h"

namespace stoker::vision {

using Labels = std::vector<std::string>;

/// Is the network within an `ImageClassifier`. It registers its layers with that module, under Python's names.
class Architecture {
 public:
  virtual ~Architecture() = default;

  virtual int64_t num_channels() const = 0;
  virtual at::Tensor features(const at::Tensor& pixels) = 0;
  virtual at::Tensor classify(const at::Tensor& features) = 0;
  virtual std::string head_name() const = 0;
  /// A file of the network without its head lacks this first part of each name.
  virtual std::string base_prefix() const { return ""; }

  /// Returns the preprocessing for a model whose files say nothing of it.
  virtual Preprocessing default_preprocessing() const = 0;
  /// Adapts the network to images of another size, or throws an `ArgumentError`.
  virtual void set_image_size(Size /*size*/) {}
  virtual bool has_fixed_image_size() const { return false; }
  virtual void set_training(bool /*training*/) {}

  virtual models::ModelDescription describe(const Labels& labels, const Preprocessing& preprocessing) const = 0;
  /// Writes what a finished model has beyond its weights and its description.
  virtual void save_extras(const std::filesystem::path& /*folder*/) const {}
};

// Each reads its own entries of config.json, and throws an `ArgumentError` for one that it cannot honour.
std::unique_ptr<Architecture> make_timm_resnet(torch::nn::Module& owner, models::ConfigReader& reader, int64_t classes);
std::unique_ptr<Architecture> make_transformers_resnet(torch::nn::Module& owner, models::ConfigReader& reader,
                                                       int64_t classes);
std::unique_ptr<Architecture> make_vit(torch::nn::Module& owner, models::ConfigReader& reader, int64_t classes);

inline constexpr const char* kExportedType = "exported";
inline constexpr const char* kExportedFile = "model.pt2";
/// Gives the network a new head unless it returns one score for each label. Empty `labels` are set to match it.
std::unique_ptr<Architecture> load_exported(torch::nn::Module& owner, const std::filesystem::path& file, Labels& labels,
                                            const Logger& logger);

using models::register_at;

}  // namespace stoker::vision
