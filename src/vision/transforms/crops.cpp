#include <algorithm>
#include <cmath>

#include <ATen/ops/constant_pad_nd.h>

#include <stoker/core/model_output.h>
#include <stoker/vision/transforms.h>

#include "core/messages/range.h"
#include "vision/pixels.h"
#include "vision/transforms/draws.h"

namespace stoker::vision {
namespace {

/// `box` may reach beyond the image, but must overlap it.
Image crop_and_pad(const Image& image, const Box& box) {
  const Size size = image.size();
  const auto [top, left, height, width] = box;
  const std::vector<int64_t> padding = {std::max<int64_t>(-left, 0), std::max<int64_t>(left + width - size.width, 0),
                                        std::max<int64_t>(-top, 0), std::max<int64_t>(top + height - size.height, 0)};
  const Size inside(height - padding[2] - padding[3], width - padding[0] - padding[1]);
  Image part = image.resized_crop({top + padding[2], left + padding[0], inside.height, inside.width}, inside);
  if (inside == Size(height, width)) {
    return part;
  }
  return Image(at::constant_pad_nd(part.pixels(), padding, 0),
               part.mask().defined() ? at::constant_pad_nd(part.mask(), padding, kIgnoreIndex) : at::Tensor());
}

/// A half goes to the even side, as in torchvision.
int64_t centred_offset(int64_t outer, int64_t inner) {
  return std::llrint(static_cast<double>(outer - inner) / 2);
}

Box centred_box(Size image, Size size) {
  return {centred_offset(image.height, size.height), centred_offset(image.width, size.width), size.height, size.width};
}

int64_t random_offset(int64_t outer, int64_t inner, int64_t padding, Rng& rng) {
  const int64_t slack = outer + (2 * padding) - inner;
  return std::min<int64_t>(slack, 0) + rng.below(std::abs(slack) + 1) - padding;
}

Box largest_centred_box(Size image, double max_aspect_ratio) {
  const int64_t longest = std::llround(static_cast<double>(std::min(image.height, image.width)) * max_aspect_ratio);
  return centred_box(image, {std::min(image.height, longest), std::min(image.width, longest)});
}

Transform random_flip(int64_t dim, double probability) {
  Range::between(0, 1).check("the probability of a flip", probability);
  return [=](const Image& image, Rng& rng) {
    if (rng.uniform() >= probability) {
      return image;
    }
    return Image(image.pixels().flip(dim), image.mask().defined() ? image.mask().flip(dim) : at::Tensor());
  };
}

}  // namespace

Transform resize(Size size, Interpolation interpolation) {
  checked_size(size, "resize's size");
  return [=](const Image& image, Rng& /*rng*/) { return image.resized_crop(whole(image.size()), size, interpolation); };
}

Transform resize_shorter_side(int64_t length, Interpolation interpolation) {
  checked_size(length, "resize_shorter_side's square");
  return [=](const Image& image, Rng& /*rng*/) {
    const Size old = image.size();
    const int64_t shorter = std::min(old.height, old.width);
    return image.resized_crop(whole(old), {old.height * length / shorter, old.width * length / shorter}, interpolation);
  };
}

Transform center_crop(Size size) {
  checked_size(size, "center_crop's size");
  return [=](const Image& image, Rng& /*rng*/) { return crop_and_pad(image, centred_box(image.size(), size)); };
}

Transform random_crop(Size size, int64_t padding) {
  checked_size(size, "random_crop's size");
  Range::between(0, static_cast<double>(std::min(size.height, size.width) - 1)).check("random_crop's padding", padding);
  return [=](const Image& image, Rng& rng) {
    const int64_t top = random_offset(image.size().height, size.height, padding, rng);
    const int64_t left = random_offset(image.size().width, size.width, padding, rng);
    return crop_and_pad(image, {top, left, size.height, size.width});
  };
}

Transform random_resized_crop(Size size, const RandomResizedCropOptions& options) {
  checked_size(size, "random_resized_crop's size");
  Range{.low = 0, .high = 1, .excludes_low = true}.check("the least area of a random crop", options.min_crop_area);
  Range::between(1, 100).check("random_resized_crop's max_aspect_ratio", options.max_aspect_ratio);
  return [=](const Image& image, Rng& rng) {
    const std::optional<Box> box = random_box(image.size(), {options.min_crop_area, 1, options.max_aspect_ratio}, rng);
    return image.resized_crop(box.value_or(largest_centred_box(image.size(), options.max_aspect_ratio)), size,
                              options.interpolation);
  };
}

Transform random_horizontal_flip(double probability) {
  return random_flip(-1, probability);
}

Transform random_vertical_flip(double probability) {
  return random_flip(-2, probability);
}

}  // namespace stoker::vision
