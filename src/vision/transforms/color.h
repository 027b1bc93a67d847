#pragma once

#include <cstdint>

#include <stoker/vision/image.h>

// These take uint8 images, and leave their masks alone. A factor of 1 changes nothing.
namespace stoker::vision {

Image adjust_brightness(const Image& image, double factor);
Image adjust_contrast(const Image& image, double factor);
Image adjust_saturation(const Image& image, double factor);
Image adjust_sharpness(const Image& image, double factor);
/// Turns the hue by this fraction of a circle.
Image adjust_hue(const Image& image, double turn);

/// Keeps this many of each value's highest bits.
Image posterize(const Image& image, int64_t bits);
/// Inverts the values from `threshold` up.
Image solarize(const Image& image, double threshold);
/// Stretches each channel to the full range.
Image autocontrast(const Image& image);
/// Flattens each channel's histogram.
Image equalize(const Image& image);

Image to_grayscale(const Image& image);

}  // namespace stoker::vision
