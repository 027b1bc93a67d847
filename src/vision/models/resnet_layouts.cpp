#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "core/messages/text.h"
#include "pretrained/class_labels.h"
#include "vision/models/architecture.h"
#include "vision/models/preprocessor_config.h"
#include "vision/models/resnet.h"

namespace stoker::vision {
namespace {

class ResNet : public Architecture {
 public:
  ResNet(torch::nn::Module& owner, ResNetShape shape, const ResNetNaming& naming, std::string head, int64_t classes)
      : shape_(std::move(shape)),
        trunk_(owner, shape_, naming),
        head_name_(std::move(head)),
        head_(register_at(owner, head_name_, Linear(shape_.stages.back().width, classes, {.init_std = 0.01}))) {}

  int64_t num_channels() const override { return shape_.num_channels; }
  at::Tensor features(const at::Tensor& pixels) override { return trunk_.forward(pixels); }
  at::Tensor classify(const at::Tensor& features) override { return head_(features); }
  std::string head_name() const override { return head_name_; }
  Preprocessing default_preprocessing() const override { return imagenet_preprocessing(num_channels()); }

 protected:
  const ResNetShape& shape() const { return shape_; }

 private:
  ResNetShape shape_;
  ResNetTrunk trunk_;
  std::string head_name_;
  Linear head_;
};

// ---- timm

struct TimmVariant {
  std::array<int64_t, 4> depths;
  /// This is the first stage's width inside a bottleneck, or 0 for basic blocks.
  int64_t inner_width = 0;
  int64_t groups = 1;
};

ResNetShape timm_shape(const std::string& architecture) {
  const std::map<std::string, TimmVariant> variants = {{"resnet18", {{2, 2, 2, 2}}},
                                                       {"resnet34", {{3, 4, 6, 3}}},
                                                       {"resnet26", {{2, 2, 2, 2}, 64}},
                                                       {"resnet50", {{3, 4, 6, 3}, 64}},
                                                       {"resnet101", {{3, 4, 23, 3}, 64}},
                                                       {"resnet152", {{3, 8, 36, 3}, 64}},
                                                       {"wide_resnet50_2", {{3, 4, 6, 3}, 128}},
                                                       {"wide_resnet101_2", {{3, 4, 23, 3}, 128}},
                                                       {"resnext50_32x4d", {{3, 4, 6, 3}, 128, 32}},
                                                       {"resnext101_32x8d", {{3, 4, 23, 3}, 256, 32}}};
  const auto found = variants.find(architecture);
  if (found == variants.end()) {
    std::string names;
    for (const auto& [name, variant] : variants) {
      names += (names.empty() ? "" : ", ") + name;
    }
    throw ArgumentError(fmt::format("timm's '{}' is not built in, so export it as a .pt2 file; these are built in: {}",
                                    shorten(architecture), names));
  }
  const TimmVariant& variant = found->second;
  ResNetShape shape{.has_bottlenecks = variant.inner_width > 0, .groups = variant.groups};
  for (int64_t scale = 1; const int64_t depth : variant.depths) {
    shape.stages.push_back({.depth = depth,
                            .width = scale * (shape.has_bottlenecks ? 256 : 64),
                            .inner_width = scale * variant.inner_width,
                            .stride = scale > 1 ? 2 : 1});
    scale *= 2;
  }
  return shape;
}

ResNetNaming timm_naming() {
  return {.stem = {"conv1", "bn1"},
          .block = [](size_t stage, int64_t index) { return fmt::format("layer{}.{}", stage + 1, index); },
          .layer =
              [](const std::string& block, size_t index) {
                return ConvNormNames{fmt::format("{}.conv{}", block, index + 1),
                                     fmt::format("{}.bn{}", block, index + 1)};
              },
          .shortcut =
              [](const std::string& block) { return ConvNormNames{block + ".downsample.0", block + ".downsample.1"}; }};
}

class TimmResNet final : public ResNet {
 public:
  TimmResNet(torch::nn::Module& owner, std::string architecture, nlohmann::json pretrained_cfg, int64_t classes)
      : ResNet(owner, timm_shape(architecture), timm_naming(), "fc", classes),
        architecture_(std::move(architecture)),
        pretrained_cfg_(std::move(pretrained_cfg)) {}

  Preprocessing default_preprocessing() const override { return read_timm_preprocessing(pretrained_cfg_); }

  models::ModelDescription describe(const Labels& labels, const Preprocessing& preprocessing) const override {
    nlohmann::json cfg = pretrained_cfg_;
    write_timm_preprocessing(preprocessing, cfg);
    cfg.update({{"num_classes", labels.size()}, {"first_conv", "conv1"}, {"classifier", head_name()}});
    return {.config = JsonObject::from_json({{"architecture", architecture_},
                                             {"num_classes", labels.size()},
                                             {"num_features", shape().stages.back().width},
                                             {"label_names", labels},
                                             {"pretrained_cfg", std::move(cfg)}})};
  }

 private:
  std::string architecture_;
  nlohmann::json pretrained_cfg_;
};

// ---- transformers

ConvNormNames transformers_names(const std::string& module) {
  return {module + ".convolution", module + ".normalization"};
}

ResNetNaming transformers_naming() {
  return {.stem = transformers_names("resnet.embedder.embedder"),
          .block = [](size_t stage,
                      int64_t index) { return fmt::format("resnet.encoder.stages.{}.layers.{}", stage, index); },
          .layer = [](const std::string& block,
                      size_t index) { return transformers_names(fmt::format("{}.layer.{}", block, index)); },
          .shortcut = [](const std::string& block) { return transformers_names(block + ".shortcut"); }};
}

ResNetShape read_transformers_shape(models::ConfigReader& reader) {
  ResNetShape shape{.has_bottlenecks = true};
  std::vector<int64_t> widths = {256, 512, 1024, 2048};
  std::vector<int64_t> depths = {3, 4, 6, 3};
  bool strides_in_first_stage = false;
  reader.require("hidden_act", "relu");
  reader.read("num_channels", shape.num_channels);
  reader.read("embedding_size", shape.stem_width);
  reader.read("hidden_sizes", widths);
  reader.read("depths", depths);
  reader.read("downsample_in_first_stage", strides_in_first_stage);
  reader.read("downsample_in_bottleneck", shape.strides_first);
  if (const nlohmann::json* type = reader.find("layer_type")) {
    shape.has_bottlenecks = read_choice(*type, "layer_type", {"basic", "bottleneck"}) == 1;
  }
  const Range width = Range::between(4, 16'384);
  Range::between(1, 64).check("the ResNet's num_channels", shape.num_channels);
  width.check("the ResNet's embedding_size", shape.stem_width);
  Range::between(1, 16).check("the ResNet's number of stages", depths.size());
  if (widths.size() != depths.size()) {
    throw ArgumentError(fmt::format("the ResNet has {} hidden_sizes, but {} depths", widths.size(), depths.size()));
  }
  for (size_t i = 0; i < depths.size(); ++i) {
    shape.stages.push_back({.depth = Range::between(1, 1000).check("each of the ResNet's depths", depths[i]),
                            .width = width.check("each of the ResNet's hidden_sizes", widths[i]),
                            .inner_width = widths[i] / 4,
                            .stride = i > 0 || strides_in_first_stage ? 2 : 1});
  }
  return shape;
}

class TransformersResNet final : public ResNet {
 public:
  TransformersResNet(torch::nn::Module& owner, ResNetShape shape, int64_t classes)
      : ResNet(owner, std::move(shape), transformers_naming(), "classifier.1", classes) {}

  std::string base_prefix() const override { return "resnet"; }

  models::ModelDescription describe(const Labels& labels, const Preprocessing& preprocessing) const override {
    nlohmann::json config = {{"architectures", nlohmann::json::array({"ResNetForImageClassification"})},
                             {"model_type", "resnet"},
                             {"num_channels", shape().num_channels},
                             {"embedding_size", shape().stem_width},
                             {"layer_type", shape().has_bottlenecks ? "bottleneck" : "basic"},
                             {"hidden_act", "relu"},
                             {"downsample_in_first_stage", shape().stages.front().stride > 1},
                             {"downsample_in_bottleneck", shape().strides_first}};
    for (const ResNetStage& stage : shape().stages) {
      config["hidden_sizes"].push_back(stage.width);
      config["depths"].push_back(stage.depth);
    }
    return transformers_description(std::move(config), labels, preprocessing);
  }
};

}  // namespace

std::unique_ptr<Architecture> make_timm_resnet(torch::nn::Module& owner, models::ConfigReader& reader,
                                               int64_t classes) {
  std::string architecture;
  JsonObject pretrained_cfg;
  reader.read("architecture", architecture);
  reader.read("pretrained_cfg", pretrained_cfg);
  reader.find("num_features");
  reader.require("global_pool", "avg");
  reader.require("model_args", nlohmann::json::object());
  return std::make_unique<TimmResNet>(owner, architecture.substr(0, architecture.find('.')), pretrained_cfg.json(),
                                      classes);
}

std::unique_ptr<Architecture> make_transformers_resnet(torch::nn::Module& owner, models::ConfigReader& reader,
                                                       int64_t classes) {
  return std::make_unique<TransformersResNet>(owner, read_transformers_shape(reader), classes);
}

}  // namespace stoker::vision
