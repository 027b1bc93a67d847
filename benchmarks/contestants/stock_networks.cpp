#include "stock_networks.h"

#include <torch/torch.h>

#include <stoker/io/safetensors.h>
#include <stoker/nn/module_model.h>

namespace bench {
namespace {

namespace nn = torch::nn;

constexpr int64_t kClasses = 10;

nn::Conv2d convolution(int64_t inputs, int64_t outputs, int64_t size, int64_t stride) {
  nn::Conv2d layer(nn::Conv2dOptions(inputs, outputs, size).stride(stride).padding(size / 2).bias(false));
  return layer;
}

struct ResidualBlock : nn::Module {
  ResidualBlock(int64_t inputs, int64_t width, int64_t stride)
      : conv1(register_module("conv1", convolution(inputs, width, 3, stride))),
        bn1(register_module("bn1", nn::BatchNorm2d(width))),
        conv2(register_module("conv2", convolution(width, width, 3, 1))),
        bn2(register_module("bn2", nn::BatchNorm2d(width))) {
    if (stride > 1) {
      downsample =
          register_module("downsample", nn::Sequential(convolution(inputs, width, 1, stride), nn::BatchNorm2d(width)));
    }
  }

  at::Tensor forward(const at::Tensor& images) {
    const at::Tensor hidden = bn2(conv2(bn1(conv1(images)).relu_()));
    return hidden.add_(downsample ? downsample->forward(images) : images).relu_();
  }

  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Conv2d conv2;
  nn::BatchNorm2d bn2;
  nn::Sequential downsample = nullptr;
};

struct ResNet18 : nn::Module {
  ResNet18() {
    for (int64_t inputs = 64; const int64_t width : {64, 64, 128, 128, 256, 256, 512, 512}) {
      blocks->push_back(std::make_shared<ResidualBlock>(inputs, width, width / inputs));
      inputs = width;
    }
  }

  at::Tensor forward(const at::Tensor& images) {
    return fc(blocks->forward(torch::max_pool2d(bn1(conv1(images)).relu_(), 3, 2, 1)).mean({2, 3}));
  }

  nn::Conv2d conv1 = register_module("conv1", convolution(3, 64, 7, 2));
  nn::BatchNorm2d bn1 = register_module("bn1", nn::BatchNorm2d(64));
  nn::Sequential blocks = register_module("blocks", nn::Sequential());
  nn::Linear fc = register_module("fc", nn::Linear(512, kClasses));
};

nn::Sequential vgg() {
  nn::Sequential net;
  for (int64_t inputs = 3; const int64_t width : {32, 64, 128}) {
    for (int layer = 0; layer < 2; ++layer) {
      net->push_back(nn::Conv2d(nn::Conv2dOptions(std::exchange(inputs, width), width, 3).padding(1)));
      net->push_back(nn::BatchNorm2d(width));
      net->push_back(nn::ReLU(nn::ReLUOptions().inplace(true)));
    }
    net->push_back(nn::MaxPool2d(2));
  }
  net->push_back(nn::Flatten());
  net->push_back(nn::Linear(128 * 4 * 4, kClasses));
  return net;
}

nn::Sequential policy() {
  nn::Sequential net(nn::Linear(8, 64), nn::Tanh(), nn::Linear(64, 64), nn::Tanh(), nn::Linear(64, kClasses));
  return net;
}

struct Recurrent : nn::Module {
  at::Tensor forward(const at::Tensor& sequences) { return fc(std::get<0>(lstm(sequences)).select(1, -1)); }

  nn::LSTM lstm = register_module("lstm", nn::LSTM(nn::LSTMOptions(128, 256).num_layers(2).batch_first(true)));
  nn::Linear fc = register_module("fc", nn::Linear(256, kClasses));
};

struct Encoder : nn::Module {
  at::Tensor forward(const at::Tensor& sequences) { return fc(encoder(sequences.transpose(0, 1)).mean(0)); }

  nn::TransformerEncoder encoder =
      register_module("encoder", nn::TransformerEncoder(nn::TransformerEncoderOptions(
                                     nn::TransformerEncoderLayerOptions(256, 4).dim_feedforward(1024), 4)));
  nn::Linear fc = register_module("fc", nn::Linear(256, kClasses));
};

std::shared_ptr<stoker::Model> classifier(const std::string& network) {
  const auto supervised = [](auto module) { return stoker::supervised(std::move(module), "cross_entropy"); };
  if (network == "resnet") {
    return supervised(std::make_shared<ResNet18>());
  }
  if (network == "lstm") {
    return supervised(std::make_shared<Recurrent>());
  }
  if (network == "encoder") {
    return supervised(std::make_shared<Encoder>());
  }
  return supervised(network == "vgg" ? vgg() : policy());
}

}  // namespace

std::shared_ptr<stoker::Model> load_stock_network(const Job& job) {
  std::shared_ptr<stoker::Model> model = classifier(job.settings.get<std::string>("network"));
  stoker::load_weights(*model, job.folder / "model/model.safetensors");
  return model;
}

}  // namespace bench
