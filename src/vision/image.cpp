#include <utility>

#include <ATen/ops/arange.h>
#include <ATen/ops/from_blob.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/tensor_dict.h>
#include <stoker/vision/image.h>

#include "vision/codecs/formats.h"
#include "vision/pixels.h"

namespace stoker::vision {
namespace {

class TensorSource final : public PixelSource {
 public:
  TensorSource(at::Tensor stored, bool is_bgr) : stored_(std::move(stored)), is_bgr_(is_bgr) {}

  Size size() const override { return {stored_.size(1), stored_.size(2)}; }
  at::Tensor pixels() const override { return in_rgb(stored_); }
  at::Tensor resized_crop(const Box& box, Size size, Interpolation interpolation) const override {
    return in_rgb(resize_pixels(crop(stored_, box), size, interpolation));
  }

 private:
  /// A tensor cannot view channels backwards, so they are swapped last, when the image is smallest.
  at::Tensor in_rgb(const at::Tensor& pixels) const { return is_bgr_ ? pixels.slice(0, 0, 3).flip(0) : pixels; }

  at::Tensor stored_;
  bool is_bgr_;
};

at::Tensor checked_pixels(at::Tensor pixels) {
  constexpr int64_t kMostChannels = 64;  // More than this is most likely a height, with the channels last.
  if (!pixels.defined() || pixels.dim() != 3 || pixels.numel() == 0 || pixels.size(0) > kMostChannels ||
      !pixels.is_cpu() || (pixels.scalar_type() != at::kByte && pixels.scalar_type() != at::kFloat)) {
    throw DataError(fmt::format("an image must be uint8 or float32 [channels, height, width] on the CPU, but is {}",
                                describe(pixels)));
  }
  return pixels;
}

/// Takes the class at the centre of each new pixel, since classes cannot be averaged.
at::Tensor resize_mask(at::Tensor mask, Size size) {
  for (const auto& [dim, length] : {std::pair(0, size.height), {1, size.width}}) {
    if (const int64_t old = mask.size(dim); old != length) {
      mask = mask.index_select(dim, at::arange(old, 2 * length * old, 2 * old, at::kLong).div(2 * length, "floor"));
    }
  }
  return mask;
}

}  // namespace

std::shared_ptr<const PixelSource> tensor_source(at::Tensor pixels) {
  return std::make_shared<TensorSource>(checked_pixels(std::move(pixels)), /*is_bgr=*/false);
}

Image::Image(at::Tensor pixels, const at::Tensor& mask) : Image(tensor_source(std::move(pixels))) {
  mask_ = with_mask(mask).mask_;
}

Image Image::open(const std::filesystem::path& path) {
  return Image(decode_image(EncodedImage::read(path)));
}

Image Image::decode(std::string bytes) {
  return Image(decode_image({.name = "the image", .bytes = std::move(bytes)}));
}

Image Image::from_bgr(const BgrView& view) {
  if (view.data == nullptr || !view.is_8_bit || view.size.height < 1 || view.channels == 2 || view.channels > 4) {
    throw DataError(fmt::format("from_opencv needs a matrix of 8-bit grey, BGR or BGRA pixels, but this one {}",
                                view.data == nullptr ? "is empty" : "has another type"));
  }
  const at::Tensor stored = at::from_blob(
      view.data, {view.channels, view.size.height, view.size.width}, {1, view.row_bytes, view.channels},
      [owner = view.owner](void* /*data*/) {}, at::kByte);
  return Image(std::make_shared<TensorSource>(view.channels == 1 ? stored.expand({3, -1, -1}) : stored,
                                              /*is_bgr=*/view.channels > 1));
}

Size Image::size() const {
  return source_->size();
}

at::Tensor Image::pixels() const {
  return source_->pixels();
}

Image Image::with_mask(const at::Tensor& mask) const {
  const Size own = size();
  if (mask.defined() && (mask.sizes() != at::IntArrayRef{own.height, own.width} || mask.is_floating_point())) {
    throw DataError(fmt::format("an image of {} by {} needs a mask of as many whole numbers, but got {}", own.height,
                                own.width, describe(mask)));
  }
  Image result(source_);
  result.mask_ = mask.defined() ? mask.to(at::kCPU, at::kLong) : mask;
  return result;
}

Image Image::resized_crop(const Box& box, Size size, Interpolation interpolation) const {
  const Size own = this->size();
  if (box.top < 0 || box.left < 0 || box.height < 1 || box.width < 1 || box.height > own.height - box.top ||
      box.width > own.width - box.left) {
    throw ArgumentError(fmt::format("the box of {} by {} at row {} and column {} is not inside the image of {} by {}",
                                    box.height, box.width, box.top, box.left, own.height, own.width));
  }
  return Image(source_->resized_crop(box, checked_size(size, "the size to scale to"), interpolation),
               mask_.defined() ? resize_mask(crop(mask_, box), size) : mask_);
}

}  // namespace stoker::vision
