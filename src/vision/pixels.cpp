#include "vision/pixels.h"

#include <utility>

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/tensor_dict.h>

namespace stoker::vision {
namespace {

at::Tensor interleave(const at::Tensor& pixels) {
  return pixels.permute({1, 2, 0}).contiguous();
}

at::Tensor interleave_bytes(const at::Tensor& pixels, std::string_view operation) {
  if (pixels.scalar_type() != at::kByte) {
    throw DataError(
        fmt::format("{} needs uint8 pixels, but got {}; put it before normalize", operation, describe(pixels)));
  }
  return interleave(pixels);
}

}  // namespace

Raster::Raster(at::Tensor interleaved)
    : interleaved_(std::move(interleaved)),
      size_(interleaved_.size(0), interleaved_.size(1)),
      channels_(interleaved_.size(2)),
      data_(interleaved_.data_ptr<uint8_t>()) {}

Raster::Raster(Size size, int64_t channels) : Raster(at::empty({size.height, size.width, channels}, at::kByte)) {}

Raster::Raster(const Image& image, std::string_view operation) : Raster(interleave_bytes(image.pixels(), operation)) {}

at::Tensor crop(const at::Tensor& pixels, const Box& box) {
  return pixels.narrow(-2, box.top, box.height).narrow(-1, box.left, box.width);
}

at::Tensor resize_pixels(const at::Tensor& pixels, Size size, Interpolation interpolation) {
  if (size == Size(pixels.size(1), pixels.size(2))) {
    return pixels;
  }
  const at::Tensor batch = interleave(pixels).unsqueeze(0).permute({0, 3, 1, 2});
  return (interpolation == Interpolation::Bicubic
              ? at::_upsample_bicubic2d_aa(batch, {size.height, size.width}, /*align_corners=*/false)
              : at::_upsample_bilinear2d_aa(batch, {size.height, size.width}, /*align_corners=*/false))[0];
}

Size checked_size(Size size, std::string_view what) {
  if (size.height < 1 || size.width < 1 || size.height > kMaxPixels / size.width) {
    throw ArgumentError(fmt::format("{} is {} by {}, but an image must have from 1 to {} pixels", what, size.height,
                                    size.width, kMaxPixels));
  }
  return size;
}

}  // namespace stoker::vision
