// The C++ side of this folder's Python tests. Each command writes its results to OUTPUT, as safetensors.
//   decode OUTPUT FILE...
//   masks|coloured-masks OUTPUT FILE...
//   transform OUTPUT FILE
//   classify OUTPUT MODEL BATCH COPY FILE...

#include <iostream>
#include <span>

#include <stoker/io/safetensors.h>
#include <stoker/vision/vision.h>

#include "vision/transforms/color.h"
#include "vision/transforms/warp.h"

namespace {

namespace vision = stoker::vision;

stoker::TensorDict transform_in_every_way(const vision::Image& image) {
  stoker::Rng rng(0);
  return {{"brightness", vision::adjust_brightness(image, 1.4).pixels()},
          {"contrast", vision::adjust_contrast(image, 0.6).pixels()},
          {"saturation", vision::adjust_saturation(image, 1.7).pixels()},
          {"sharpness", vision::adjust_sharpness(image, 1.9).pixels()},
          {"hue", vision::adjust_hue(image, -0.3).pixels()},
          {"posterize", vision::posterize(image, 3).pixels()},
          {"solarize", vision::solarize(image, 100).pixels()},
          {"autocontrast", vision::autocontrast(image).pixels()},
          {"equalize", vision::equalize(image).pixels()},
          {"grayscale", vision::to_grayscale(image).pixels()},
          {"rotate_nearest", vision::warp_nearest(image, vision::Affine::rotation(25)).pixels()},
          {"rotate_bilinear", vision::warp_bilinear(image, vision::Affine::rotation(25)).pixels()},
          {"bilinear", vision::resize({40, 150})(image, rng).pixels()},
          {"bicubic", vision::resize_shorter_side(33, vision::Interpolation::Bicubic)(image, rng).pixels()},
          {"center_crop", vision::center_crop({20, 30})(image, rng).pixels()}};
}

stoker::TensorDict classify(vision::ImageClassifier model, const stoker::Batch& batch,
                            const std::vector<std::string>& files) {
  stoker::TensorDict results = {{"logits", model->forward(batch).predictions.detach()}};
  for (const std::string& file : files) {
    const at::Tensor pixels = model->preprocessing().prepare(vision::Image::open(file));
    results.set(file + ".pixels", pixels);
    results.set(file + ".logits", model->logits(pixels.unsqueeze(0)).detach());
  }
  if (batch.contains("labels")) {
    model->train();
    model->forward(batch).loss.backward();
    for (const auto& parameter : model->named_parameters()) {
      results.set(parameter.key(), parameter->grad());
    }
  }
  return results;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  const std::string& command = words.at(1);
  stoker::TensorDict results;
  if (command == "classify") {
    const auto model = vision::ImageClassifier::from_pretrained(words.at(3));
    model->save_pretrained(words.at(5));
    results = classify(model, stoker::load_safetensors(words.at(4)).tensors, {words.begin() + 6, words.end()});
  } else if (command == "transform") {
    results = transform_in_every_way(vision::Image::open(words.at(3)));
  } else {
    const vision::MaskClasses colours = {{0x800000, 10}, {0x008000, 20}, {0x808000, 30}};
    for (const std::string& file : std::span(words).subspan(3)) {
      results.set(file, command == "decode"
                            ? vision::Image::open(file).pixels()
                            : vision::read_mask(file, command == "masks" ? vision::MaskClasses() : colours));
    }
  }
  stoker::save_safetensors(results, words.at(2));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
