#pragma once

#include <optional>
#include <string>
#include <vector>

#include <torch/nn/module.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>

namespace stoker::vision {

struct ResNetStage {
  int64_t depth = 2;
  int64_t width = 64;
  /// This is the width inside a bottleneck block.
  int64_t inner_width = 64;
  int64_t stride = 1;
};

struct ResNetShape {
  int64_t num_channels = 3;
  int64_t stem_width = 64;
  std::vector<ResNetStage> stages{};
  bool has_bottlenecks = false;
  /// ResNeXt's 3 × 3 convolutions have several.
  int64_t groups = 1;
  /// The first ResNet strode in a bottleneck's first convolution. Version 1.5 strides in the second.
  bool strides_first = false;
};

/// Holds the full names of a convolution and of its batch norm.
struct ConvNormNames {
  std::string convolution;
  std::string norm;
};

/// timm and `transformers` have the same network under other names.
struct ResNetNaming {
  ConvNormNames stem;
  std::string (*block)(size_t stage, int64_t index);
  ConvNormNames (*layer)(const std::string& block, size_t index);
  ConvNormNames (*shortcut)(const std::string& block);
};

/// Is a ResNet up to its pooled features. Its layers belong to the `owner`.
class ResNetTrunk {
 public:
  ResNetTrunk(torch::nn::Module& owner, const ResNetShape& shape, const ResNetNaming& naming);

  at::Tensor forward(const at::Tensor& pixels) const;

 private:
  struct ConvNorm {
    ConvNorm(torch::nn::Module& owner, const ConvNormNames& names, const torch::nn::Conv2dOptions& options);
    at::Tensor operator()(const at::Tensor& input) const {
      return norm.ptr()->forward(convolution.ptr()->forward(input));
    }

    torch::nn::Conv2d convolution;
    torch::nn::BatchNorm2d norm;
  };
  struct ResidualBlock {
    at::Tensor operator()(const at::Tensor& input) const;

    std::vector<ConvNorm> layers;
    std::optional<ConvNorm> shortcut;
  };

  ConvNorm stem_;
  std::vector<ResidualBlock> blocks_;
};

}  // namespace stoker::vision
