#pragma once

#include <optional>
#include <vector>

#include <stoker/vision/transforms.h>

namespace stoker::vision {

/// The defaults suit fine-tuning on photographs.
struct AugmentationOptions {
  /// Random crops cover between this fraction of the image and all of it.
  double min_crop_area = 0.6;
  /// Turn this off where left and right matter, as in text or road signs.
  bool horizontal_flip = true;
  bool trivial_augment = false;
  double erasing_probability = 0.0;
};

/// Says how a model's images are prepared.
struct Preprocessing {
  Size image_size = 224;
  /// Evaluation keeps a centred square of this fraction of the shorter side. If it is unset, or `image_size` is not
  /// square, the whole image is squeezed to fit.
  std::optional<double> crop_fraction = 0.875;
  Interpolation interpolation = Interpolation::Bilinear;
  /// These have a value for each channel, for pixels from 0 to 1. With one value, the images are made grey.
  std::vector<double> mean{0.485, 0.456, 0.406};
  std::vector<double> std{0.229, 0.224, 0.225};

  Transform for_evaluation() const;
  Transform for_training(const AugmentationOptions& options = {}) const;
  /// Returns one image's pixels under `for_evaluation`.
  at::Tensor prepare(const Image& image) const;
  /// Undoes the normalisation of an image or a batch, and returns values from 0 to 1.
  at::Tensor denormalize(const at::Tensor& pixels) const;
};

}  // namespace stoker::vision
