#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <torch/nn/module.h>
#include <torch/nn/pimpl.h>

#include <stoker/core/state_dict.h>
#include <stoker/nn/module_model.h>
#include <stoker/pretrained/options.h>
#include <stoker/vision/preprocessing.h>

namespace stoker::models {
struct ModelDescription;
}  // namespace stoker::models

namespace stoker::vision {

using models::PretrainedOptions;
using models::SavePretrainedOptions;

class Architecture;

/// Is a ResNet, a ViT or an exported network, with its labels and its preprocessing. The parameters have Python's
/// names. `from_module` makes a `Model` of one, and a Trainer then saves all of its files.
class ImageClassifierImpl final : public torch::nn::Module, public SelfSaving, public SelfDescribing {
 public:
  ~ImageClassifierImpl() override;

  /// Takes "inputs" or "pixel_values", and predicts logits. "labels" give a loss. That is the cross-entropy against
  /// classes or probabilities, unless the config's "problem_type" is "multi_label_classification" or "regression".
  ModelOutput forward(const Batch& batch);
  /// Both take normalised images, as [batch, channels, height, width]. The features are what the head reads.
  at::Tensor logits(const at::Tensor& pixels);
  at::Tensor features(const at::Tensor& pixels);

  const std::vector<std::string>& class_names() const { return labels_; }
  /// Returns the name of the last layer, such as "fc", for `freeze_except` or `modules_to_save`.
  std::string head_name() const;
  /// Returns what `from_pretrained` found. Missing weights, such as a replaced head's, need training.
  const LoadReport& load_report() const { return report_; }

  const Preprocessing& preprocessing() const { return preprocessing_; }
  /// Both are saved with the model. Another size interpolates a ViT's position embeddings, so call them before a
  /// Trainer or an optimizer takes the parameters.
  void set_preprocessing(const Preprocessing& preprocessing);
  void set_image_size(Size size);
  /// Returns true for a network that was exported for one size only.
  bool has_fixed_image_size() const;

  /// Writes the layout that the model came in, so that timm or `transformers` loads it.
  void save_pretrained(const std::filesystem::path& folder, const SavePretrainedOptions& options = {}) const;

  void train(bool on = true) override;

 private:
  friend class ImageClassifier;

  ImageClassifierImpl();
  void save_folder(const std::filesystem::path& folder, const SaveFolderOptions& options) const override;
  std::map<std::string, std::string> description_files() const override;
  void check_description(const std::filesystem::path& /*checkpoint*/) const override {}
  models::ModelDescription description() const;

  std::unique_ptr<Architecture> architecture_;
  std::vector<std::string> labels_;
  std::string problem_type_;  // It is empty for single-label classification.
  Preprocessing preprocessing_;
  LoadReport report_;
  JsonObject other_config_;  // Keeps the entries that only Python reads, to save them again.
};

class ImageClassifier : public torch::nn::ModuleHolder<ImageClassifierImpl> {
 public:
  ImageClassifier(std::nullptr_t) : ModuleHolder(nullptr) {}

  /// Loads a folder, a .pt2 file, or a name from `options.source`. The model is in float32, on the CPU and in
  /// evaluation mode.
  static ImageClassifier from_pretrained(const std::string& folder_file_or_name, const PretrainedOptions& options = {});
  /// Makes a new model from the entries of a config.json, such as `{{"architecture", "resnet18"}}`. `labels` replace
  /// those of the config.
  static ImageClassifier from_config(const JsonObject& config, const std::vector<std::string>& labels = {});

 private:
  ImageClassifier() : ModuleHolder(std::shared_ptr<ImageClassifierImpl>(new ImageClassifierImpl())) {}
  static ImageClassifier from_exported_file(const std::filesystem::path& file, const PretrainedOptions& options);
};

}  // namespace stoker::vision
