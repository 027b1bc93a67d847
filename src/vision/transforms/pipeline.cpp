#include "vision/transforms/pipeline.h"

#include <algorithm>
#include <array>
#include <utility>

#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/vision/preprocessing.h>

#include "core/messages/range.h"
#include "vision/pixels.h"
#include "vision/transforms/color.h"

namespace stoker::vision {
namespace {

/// Holds the normalised value of each byte, for one channel.
using NormalTable = std::array<float, 256>;

std::vector<NormalTable> normal_tables(const std::vector<double>& mean, const std::vector<double>& deviation) {
  if (mean.empty() || mean.size() != deviation.size()) {
    throw ArgumentError(fmt::format("normalize needs as many means as standard deviations, but has {} and {}",
                                    mean.size(), deviation.size()));
  }
  std::vector<NormalTable> tables(mean.size());
  for (size_t channel = 0; channel < tables.size(); ++channel) {
    Range::between(0, 1).check("a mean of pixels that run from 0 to 1", mean[channel]);
    Range::above(0).check("a standard deviation of pixels", deviation[channel]);
    for (double value = 0; float& entry : tables[channel]) {
      entry = static_cast<float>(((value++ / 255) - mean[channel]) / deviation[channel]);
    }
  }
  return tables;
}

/// The result is planar, which stacks into a batch with plain copies.
at::Tensor normalized(const Raster& raster, const std::vector<NormalTable>& tables) {
  const auto channels = static_cast<size_t>(raster.channels());
  at::Tensor result = at::empty({raster.channels(), raster.size().height, raster.size().width}, at::kFloat);
  const std::span<const uint8_t> in = raster.bytes();
  auto* out = result.mutable_data_ptr<float>();
  for (size_t channel = 0; channel < channels; ++channel) {
    const NormalTable& table = tables[channel % tables.size()];
    for (size_t i = channel; i < in.size(); i += channels) {
      *out++ = table[in[i]];
    }
  }
  return result;
}

at::Tensor by_channel(const std::vector<double>& values, const at::Tensor& beside) {
  return at::tensor(values, at::kFloat).view({-1, 1, 1}).to(beside.device());
}

Transform to_model_inputs(const Preprocessing& preprocessing) {
  Transform last = normalize(preprocessing.mean, preprocessing.std);
  return preprocessing.mean.size() == 1 ? compose({grayscale(), std::move(last)}) : last;
}

}  // namespace

Transform compose(std::vector<Transform> transforms) {
  std::erase_if(transforms, std::logical_not());
  return [transforms = std::move(transforms)](Image image, Rng& rng) {
    for (const Transform& transform : transforms) {
      image = transform(image, rng);
    }
    return image;
  };
}

Transform grayscale() {
  return [](const Image& image, Rng& /*rng*/) { return to_grayscale(image); };
}

Transform normalize(const std::vector<double>& mean, const std::vector<double>& std) {
  return [mean, std, tables = normal_tables(mean, std)](const Image& image, Rng& /*rng*/) {
    const at::Tensor pixels = image.pixels();
    if (mean.size() != 1 && std::ssize(mean) != pixels.size(0)) {
      throw DataError(
          fmt::format("normalize has {} means, but the image has {} channels", mean.size(), pixels.size(0)));
    }
    return Image(pixels.is_floating_point() ? (pixels - by_channel(mean, pixels)) / by_channel(std, pixels)
                                            : normalized(Raster(Image(pixels), "normalize"), tables),
                 image.mask());
  };
}

Transform Preprocessing::for_evaluation() const {
  if (!crops_centre(*this)) {
    return compose({resize(image_size, interpolation), to_model_inputs(*this)});
  }
  return compose({resize_shorter_side(shorter_side_before_crop(*this), interpolation), center_crop(image_size),
                  to_model_inputs(*this)});
}

Transform Preprocessing::for_training(const AugmentationOptions& options) const {
  return compose(
      {random_resized_crop(image_size, {.min_crop_area = options.min_crop_area, .interpolation = interpolation}),
       options.horizontal_flip ? random_horizontal_flip() : nullptr,
       options.trivial_augment ? trivial_augment() : nullptr, to_model_inputs(*this),
       random_erasing(options.erasing_probability)});
}

at::Tensor Preprocessing::prepare(const Image& image) const {
  Rng unused(0);
  return for_evaluation()(image, unused).pixels();
}

at::Tensor Preprocessing::denormalize(const at::Tensor& pixels) const {
  return ((pixels * by_channel(std, pixels)) + by_channel(mean, pixels)).clamp(0, 1);
}

int64_t shorter_side_before_crop(const Preprocessing& preprocessing) {
  const double fraction = Range::between(0.1, 1).check("crop_fraction", preprocessing.crop_fraction.value_or(1));
  constexpr double kRoundingError = 1e-6;  // The fraction may itself be a ratio of two sizes.
  return static_cast<int64_t>((static_cast<double>(preprocessing.image_size.height) / fraction) + kRoundingError);
}

}  // namespace stoker::vision
