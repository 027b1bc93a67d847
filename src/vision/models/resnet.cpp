#include "vision/models/resnet.h"

#include <ATen/ops/max_pool2d.h>
#include <torch/nn/init.h>

#include <stoker/nn/recompute.h>

#include "nn/layers/unfilled_weights.h"
#include "vision/models/architecture.h"

namespace stoker::vision {
namespace {

using torch::nn::Conv2dOptions;

Conv2dOptions same_padded(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride = 1) {
  UnfilledWeightsScope::count_weight(outputs, inputs * kernel * kernel);
  return Conv2dOptions(inputs, outputs, kernel).stride(stride).padding(kernel / 2).bias(false);
}

std::vector<Conv2dOptions> block_convolutions(const ResNetShape& shape, const ResNetStage& stage, int64_t inputs,
                                              int64_t stride) {
  if (!shape.has_bottlenecks) {
    return {same_padded(inputs, stage.width, 3, stride), same_padded(stage.width, stage.width, 3)};
  }
  const int64_t inner = stage.inner_width;
  return {same_padded(inputs, inner, 1, shape.strides_first ? stride : 1),
          same_padded(inner, inner, 3, shape.strides_first ? 1 : stride).groups(shape.groups),
          same_padded(inner, stage.width, 1)};
}

}  // namespace

ResNetTrunk::ConvNorm::ConvNorm(torch::nn::Module& owner, const ConvNormNames& names, const Conv2dOptions& options)
    : convolution(register_at(owner, names.convolution, torch::nn::Conv2d(options))),
      norm(register_at(owner, names.norm, torch::nn::BatchNorm2d(convolution->options.out_channels()))) {
  const at::Tensor& weight = convolution->weight;
  if (!UnfilledWeightsScope::is_active()) {
    torch::nn::init::kaiming_normal_(weight, 0, torch::kFanOut, torch::kReLU);
  }
  // Convolutions are quicker in this layout, on a CPU and on tensor cores, and their results inherit it.
  weight.set_data(weight.to(weight.options(), /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::ChannelsLast));
}

at::Tensor ResNetTrunk::ResidualBlock::operator()(const at::Tensor& input) const {
  at::Tensor hidden = layers.front()(input);
  for (size_t i = 1; i < layers.size(); ++i) {
    hidden = layers[i](hidden.relu_());
  }
  return hidden.add_(shortcut ? (*shortcut)(input) : input).relu_();
}

ResNetTrunk::ResNetTrunk(torch::nn::Module& owner, const ResNetShape& shape, const ResNetNaming& naming)
    : stem_(owner, naming.stem, same_padded(shape.num_channels, shape.stem_width, 7, 2)) {
  int64_t width = shape.stem_width;
  for (size_t number = 0; number < shape.stages.size(); ++number) {
    const ResNetStage& stage = shape.stages[number];
    for (int64_t index = 0; index < stage.depth; ++index) {
      const std::string name = naming.block(number, index);
      const int64_t stride = index == 0 ? stage.stride : 1;
      ResidualBlock& block = blocks_.emplace_back();
      for (const Conv2dOptions& options : block_convolutions(shape, stage, width, stride)) {
        block.layers.emplace_back(owner, naming.layer(name, block.layers.size()), options);
      }
      if (stride != 1 || width != stage.width) {
        block.shortcut = ConvNorm(owner, naming.shortcut(name), same_padded(width, stage.width, 1, stride));
      }
      width = stage.width;
    }
  }
}

at::Tensor ResNetTrunk::forward(const at::Tensor& pixels) const {
  at::Tensor hidden = at::max_pool2d(stem_(pixels).relu_(), 3, 2, 1);
  for (const ResidualBlock& block : blocks_) {
    hidden = recompute_if_enabled(Block(block), hidden);
  }
  return hidden.mean({2, 3});
}

}  // namespace stoker::vision
