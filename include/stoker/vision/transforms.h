#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include <stoker/runtime/rng.h>
#include <stoker/vision/image.h>

// These follow torchvision's transforms. Those that move pixels move the mask too, and mark what comes from outside the
// image as `kIgnoreIndex`. Rotation and changes of colour need uint8 pixels, so they go before `normalize`.
namespace stoker::vision {

/// A transform may run on several threads at once, and must take all its randomness from `rng`.
using Transform = std::function<Image(const Image& image, Rng& rng)>;

/// Applies the transforms in order, and leaves out any that is null.
Transform compose(std::vector<Transform> transforms);

/// Scales to exactly `size`, whatever the aspect ratio.
Transform resize(Size size, Interpolation interpolation = Interpolation::Bilinear);
/// Scales the shorter side to `length`, and keeps the aspect ratio.
Transform resize_shorter_side(int64_t length, Interpolation interpolation = Interpolation::Bilinear);

/// Both crops pad an image that is too small with zeros. `padding` extends every edge before the crop is placed.
Transform center_crop(Size size);
Transform random_crop(Size size, int64_t padding = 0);

struct RandomResizedCropOptions {
  /// The crop covers between this fraction of the image and all of it.
  double min_crop_area = 0.08;
  /// Its longer side is at most this many times its shorter side.
  double max_aspect_ratio = 4.0 / 3;
  Interpolation interpolation = Interpolation::Bilinear;
};
Transform random_resized_crop(Size size, const RandomResizedCropOptions& options = {});

Transform random_horizontal_flip(double probability = 0.5);
Transform random_vertical_flip(double probability = 0.5);
/// Rotates about the centre by up to this angle, in either direction.
Transform random_rotation(double degrees);

/// Each of the first three is multiplied by a factor within its amount of 1. The hue turns by up to `hue` of a circle.
struct ColorJitterOptions {
  double brightness = 0;
  double contrast = 0;
  double saturation = 0;
  double hue = 0;
};
Transform color_jitter(const ColorJitterOptions& options);

/// Applies one of 14 operations at a random strength, as TrivialAugment (Wide) does. It has nothing to tune.
Transform trivial_augment();

/// Sets a rectangle of 2% to 33% of the image to zero, which after `normalize` is the mean colour. It leaves the mask.
Transform random_erasing(double probability = 0.25);

/// Turns RGB into one channel of luminance.
Transform grayscale();

/// Scales uint8 pixels to float32 from 0 to 1, which float32 pixels must be already, and standardises each channel. One
/// value serves every channel. The defaults are ImageNet's.
Transform normalize(const std::vector<double>& mean = {0.485, 0.456, 0.406},
                    const std::vector<double>& std = {0.229, 0.224, 0.225});

}  // namespace stoker::vision
