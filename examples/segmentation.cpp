// This example trains a small U-Net to tell an object from its background. Each mask is a PNG file with its image's
// name, and is white, or 1, on the object.
//
//   stoker-segmentation images masks --num_train_epochs 50

#include <iostream>

#include <torch/torch.h>

#include <stoker/stoker.h>
#include <stoker/vision/vision.h>

namespace {

namespace nn = torch::nn;
namespace vision = stoker::vision;

nn::Sequential convolutions(int64_t inputs, int64_t outputs) {
  const auto convolution = [&](int64_t from) {
    return nn::Conv2d(nn::Conv2dOptions(from, outputs, 3).padding(1).bias(false));
  };
  nn::Sequential layers(convolution(inputs), nn::BatchNorm2d(outputs), nn::ReLU(), convolution(outputs),
                        nn::BatchNorm2d(outputs), nn::ReLU());
  return layers;
}

struct UNet : nn::Module {
  at::Tensor forward(const at::Tensor& pixels) {
    const auto join = [](const at::Tensor& coarse, const at::Tensor& fine) {
      return at::cat({at::upsample_nearest2d(coarse, fine.sizes().slice(2)), fine}, 1);
    };
    const at::Tensor full = down_full->forward(pixels);
    const at::Tensor half = down_half->forward(at::max_pool2d(full, 2));
    const at::Tensor quarter = bottom->forward(at::max_pool2d(half, 2));
    return head(up_full->forward(join(up_half->forward(join(quarter, half)), full)));
  }

  nn::Sequential down_full = register_module("down_full", convolutions(3, 8));
  nn::Sequential down_half = register_module("down_half", convolutions(8, 16));
  nn::Sequential bottom = register_module("bottom", convolutions(16, 32));
  nn::Sequential up_half = register_module("up_half", convolutions(32 + 16, 16));
  nn::Sequential up_full = register_module("up_full", convolutions(16 + 8, 8));
  nn::Conv2d head = register_module("head", nn::Conv2d(8, 2, 1));
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) {
    throw stoker::ArgumentError("usage: stoker-segmentation IMAGES MASKS [training arguments]");
  }
  constexpr int64_t kSide = 64;
  const auto [train, test] = vision::images_with_masks(argv[1], argv[2], {.mask_classes = {{255, 1}}}).split();
  // The masks move with their images, and the corners that a rotation brings in count for no class.
  const vision::Transform augment = vision::compose(
      {vision::random_resized_crop(kSide, {.min_crop_area = 0.5}), vision::random_horizontal_flip(),
       vision::random_rotation(15), vision::color_jitter({.brightness = 0.2, .contrast = 0.2}), vision::normalize()});

  stoker::set_seed(0);
  stoker::Trainer trainer({
      .model = stoker::supervised(std::make_shared<UNet>(), {"cross_entropy", {{"class_dim", 1}}}),
      .args = stoker::parse_flags({argv + 3, argv + argc},
                                  {.output_dir = "runs/segmentation", .num_train_epochs = 20, .learning_rate = 1e-2}),
      .train_dataset = train.dataset(augment),
      .eval_dataset = test.dataset(vision::compose({vision::resize(kSide), vision::normalize()})),
      .metrics = {stoker::iou({.average = stoker::Average::Binary, .classes = {.class_dim = 1}})},
  });
  trainer.train();

  const stoker::PredictionOutput output = trainer.predict(trainer.config().eval_dataset);
  trainer.log_images("the first test image", {{test.image(0).pixels(), "image"},
                                              {output.labels[0].to(at::kFloat), "mask"},
                                              {output.predictions[0].softmax(0)[1], "prediction"}});
  std::cout << "iou " << output.metrics.at("test_iou") << '\n';
} catch (const stoker::HelpRequested& help) {
  std::cout << help.what();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
