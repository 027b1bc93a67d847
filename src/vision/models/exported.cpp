#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>
#include <stoker/nn/exported_model.h>

#include "nn/exported/mode_warning.h"
#include "pretrained/class_labels.h"
#include "runtime/platform/paths.h"
#include "vision/models/architecture.h"
#include "vision/models/preprocessor_config.h"

namespace stoker::vision {
namespace {

constexpr const char* kAddedHead = "stoker_head";

std::vector<int64_t> image_input_shape(const Model& exported, const std::filesystem::path& file) {
  const std::vector<ExportedInput> inputs = exported_inputs(exported);
  if (inputs.size() != 1 || inputs[0].shape.size() != 4 || inputs[0].shape[1] < 1 ||
      !at::isFloatingType(inputs[0].dtype)) {
    throw ModelError(fmt::format(
        "'{}' must take one argument: floating-point images, as [batch, channels, height, width]", to_utf8(file)));
  }
  if (inputs[0].shape[0] > 0) {
    throw ModelError(
        fmt::format("'{}' takes only batches of {}; export it with stoker_export.export, or with a dynamic "
                    "first dimension",
                    to_utf8(file), inputs[0].shape[0]));
  }
  return inputs[0].shape;
}

/// Averages a map of [batch, features, height, width], or tokens of [batch, tokens, features].
at::Tensor pooled(const at::Tensor& output) {
  if (!output.defined() || output.dim() < 2 || output.dim() > 4) {
    throw ModelError(
        fmt::format("the exported network must return scores or features, but returns {}", describe(output)));
  }
  if (output.dim() == 4) {
    return output.mean({2, 3});
  }
  return output.dim() == 3 ? output.mean(1) : output;
}

class ExportedNetwork final : public Architecture {
 public:
  ExportedNetwork(torch::nn::Module& owner, const std::filesystem::path& file, Labels& labels, const Logger& logger)
      : exported_(from_exported(file)), shape_(image_input_shape(*exported_, file)) {
    adopt_layers(owner);
    const int64_t width = output_width();
    if (labels.empty()) {
      labels = models::numbered_labels(static_cast<size_t>(width));
    } else if (width != std::ssize(labels)) {
      // Nothing is known of the outputs' scale, so the head starts at zero.
      head_ = owner.register_module(kAddedHead, Linear(width, std::ssize(labels), {.init_std = 0.0}));
      logger.info(fmt::format("'{}' has {} outputs, so a linear head on those scores the {} classes", to_utf8(file),
                              width, labels.size()));
    }
    if (const std::string warning = exported_mode_warning(*exported_); !warning.empty()) {
      logger.warn(warning);
    }
  }

  int64_t num_channels() const override { return shape_[1]; }
  at::Tensor features(const at::Tensor& pixels) override {
    return pooled(exported_->forward({{"inputs", pixels}}).predictions);
  }
  at::Tensor classify(const at::Tensor& features) override { return head_ ? head_(features) : features; }
  void set_training(bool training) override { exported_->set_training(training); }

  std::string head_name() const override {
    const std::vector<std::string> names = exported_->named_parameters().names();
    return head_ || names.empty() ? kAddedHead : names.back().substr(0, names.back().rfind('.'));
  }

  Preprocessing default_preprocessing() const override {
    Preprocessing preprocessing = imagenet_preprocessing(num_channels());
    preprocessing.image_size = fixed_or(preprocessing.image_size);
    return preprocessing;
  }

  bool has_fixed_image_size() const override { return shape_[2] > 0 || shape_[3] > 0; }
  void set_image_size(Size size) override {
    if (const Size own = fixed_or(size); own != size) {
      throw ArgumentError(fmt::format("the network was exported for images of {} by {}, so it cannot take {} by {}",
                                      own.height, own.width, size.height, size.width));
    }
  }

  models::ModelDescription describe(const Labels& labels, const Preprocessing& preprocessing) const override {
    return transformers_description({{"model_type", kExportedType}}, labels, preprocessing);
  }
  void save_extras(const std::filesystem::path& folder) const override {
    save_weights(*exported_, folder / kExportedFile);
  }

 private:
  /// The owner shares the root's parts, and not the root, so that their names stay Python's.
  void adopt_layers(torch::nn::Module& owner) const {
    const torch::nn::Module& root = unwrap_model(*exported_);
    for (const auto& parameter : root.named_parameters(/*recurse=*/false)) {
      owner.register_parameter(parameter.key(), *parameter, parameter->requires_grad());
    }
    for (const auto& buffer : root.named_buffers(/*recurse=*/false)) {
      owner.register_buffer(buffer.key(), *buffer);
    }
    for (const auto& child : root.named_children()) {
      owner.register_module(child.key(), *child);
    }
  }

  Size fixed_or(Size size) const {
    return {shape_[2] > 0 ? shape_[2] : size.height, shape_[3] > 0 ? shape_[3] : size.width};
  }

  int64_t output_width() {
    const c10::NoGradGuard no_grad;
    const Size size = default_preprocessing().image_size;
    exported_->set_training(false);
    return features(at::zeros({2, num_channels(), size.height, size.width})).size(1);
  }

  std::shared_ptr<Model> exported_;
  std::vector<int64_t> shape_;
  Linear head_{nullptr};
};

}  // namespace

std::unique_ptr<Architecture> load_exported(torch::nn::Module& owner, const std::filesystem::path& file, Labels& labels,
                                            const Logger& logger) {
  return std::make_unique<ExportedNetwork>(owner, file, labels, logger);
}

}  // namespace stoker::vision
