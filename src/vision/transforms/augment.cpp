#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <stoker/vision/transforms.h>

#include "core/messages/range.h"
#include "vision/pixels.h"
#include "vision/transforms/color.h"
#include "vision/transforms/draws.h"
#include "vision/transforms/warp.h"

namespace stoker::vision {
namespace {

/// Takes a strength from -1 to 1.
using Operation = Image (*)(const Image& image, double strength);

/// The ranges are those of Müller and Hutter's "Wide" space.
constexpr std::array<Operation, 14> kTrivialOperations = {
    [](const Image& image, double /*strength*/) { return image; },
    [](const Image& image, double strength) { return warp_nearest(image, {.x_by_y = 0.99 * strength}); },
    [](const Image& image, double strength) { return warp_nearest(image, {.y_by_x = 0.99 * strength}); },
    [](const Image& image, double strength) { return warp_nearest(image, {.x_offset = std::trunc(32 * strength)}); },
    [](const Image& image, double strength) { return warp_nearest(image, {.y_offset = std::trunc(32 * strength)}); },
    [](const Image& image, double strength) { return warp_nearest(image, Affine::rotation(135 * strength)); },
    [](const Image& image, double strength) { return adjust_brightness(image, 1 + (0.99 * strength)); },
    [](const Image& image, double strength) { return adjust_saturation(image, 1 + (0.99 * strength)); },
    [](const Image& image, double strength) { return adjust_contrast(image, 1 + (0.99 * strength)); },
    [](const Image& image, double strength) { return adjust_sharpness(image, 1 + (0.99 * strength)); },
    [](const Image& image, double strength) { return posterize(image, 8 - std::llround(6 * std::abs(strength))); },
    [](const Image& image, double strength) { return solarize(image, 255 * (1 - std::abs(strength))); },
    [](const Image& image, double /*strength*/) { return autocontrast(image); },
    [](const Image& image, double /*strength*/) { return equalize(image); }};

struct Jitter {
  Image (*adjust)(const Image& image, double amount);
  double low;
  double high;
};

}  // namespace

Transform random_rotation(double degrees) {
  Range::between(0, 180).check("random_rotation's degrees", degrees);
  return [=](const Image& image, Rng& rng) {
    return warp_bilinear(image, Affine::rotation(uniform_between(rng, -degrees, degrees)));
  };
}

Transform color_jitter(const ColorJitterOptions& options) {
  const auto around_one = [](const char* name, double amount, decltype(Jitter::adjust) adjust) {
    Range::between(0, 100).check(std::string("color_jitter's ") + name, amount);
    return Jitter{adjust, std::max(1 - amount, 0.0), 1 + amount};
  };
  Range::between(0, 0.5).check("color_jitter's hue", options.hue);
  std::vector<Jitter> jitters = {around_one("brightness", options.brightness, adjust_brightness),
                                 around_one("contrast", options.contrast, adjust_contrast),
                                 around_one("saturation", options.saturation, adjust_saturation),
                                 {adjust_hue, -options.hue, options.hue}};
  std::erase_if(jitters, [](const Jitter& jitter) { return jitter.low == jitter.high; });
  return [jitters](Image image, Rng& rng) {
    std::vector<Jitter> order = jitters;
    rng.shuffle(order);
    for (const Jitter& jitter : order) {
      image = jitter.adjust(image, uniform_between(rng, jitter.low, jitter.high));
    }
    return image;
  };
}

Transform trivial_augment() {
  return [](const Image& image, Rng& rng) {
    const Operation operation = kTrivialOperations.at(static_cast<size_t>(rng.below(kTrivialOperations.size())));
    // Float pixels must be refused every time, and not only for some of the operations.
    return operation(Image(Raster(image, "trivial_augment").pixels(), image.mask()), uniform_between(rng, -1, 1));
  };
}

Transform random_erasing(double probability) {
  Range::between(0, 1).check("the probability of random erasing", probability);
  return [=](const Image& image, Rng& rng) {
    const std::optional<Box> box =
        rng.uniform() < probability ? random_box(image.size(), {0.02, 0.33, 3.3}, rng) : std::nullopt;
    if (!box) {
      return image;
    }
    const at::Tensor pixels = image.pixels().clone();
    crop(pixels, *box).zero_();
    return Image(pixels, image.mask());
  };
}

}  // namespace stoker::vision
