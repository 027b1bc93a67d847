#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include <stoker/vision/image.h>

// Pixels are [channels, height, width], but lie in memory as codecs and ATen's fast kernels want them: interleaved.
namespace stoker::vision {

/// A phone's largest photograph has 200 million pixels.
inline constexpr int64_t kMaxPixels = int64_t{1} << 28U;

/// Gives an image's pixels, whole or in part.
class PixelSource {
 public:
  virtual ~PixelSource() = default;

  virtual Size size() const = 0;
  virtual at::Tensor pixels() const = 0;
  /// `box` is inside the image.
  virtual at::Tensor resized_crop(const Box& box, Size size, Interpolation interpolation) const = 0;
};

std::shared_ptr<const PixelSource> tensor_source(at::Tensor pixels);

/// Holds interleaved uint8 pixels, for loops that are quicker than a chain of tensor operations.
class Raster {
 public:
  /// Leaves the bytes unset.
  Raster(Size size, int64_t channels);
  /// Copies the image's pixels only if they are not interleaved yet. `operation` names the caller in the error for
  /// pixels that are not uint8.
  Raster(const Image& image, std::string_view operation);

  Size size() const { return size_; }
  int64_t channels() const { return channels_; }
  std::span<uint8_t> bytes() const { return {data_, static_cast<size_t>(interleaved_.numel())}; }
  uint8_t* row(int64_t y) const { return data_ + (y * size_.width * channels_); }
  at::Tensor pixels() const { return interleaved_.permute({2, 0, 1}); }

 private:
  explicit Raster(at::Tensor interleaved);

  at::Tensor interleaved_;
  Size size_;
  int64_t channels_;
  uint8_t* data_;
};

inline Box whole(Size size) {
  return {.height = size.height, .width = size.width};
}

/// Returns a view of the last two dimensions.
at::Tensor crop(const at::Tensor& pixels, const Box& box);
at::Tensor resize_pixels(const at::Tensor& pixels, Size size, Interpolation interpolation);

/// Returns `size`, or throws an `ArgumentError` that names `what`.
Size checked_size(Size size, std::string_view what);

}  // namespace stoker::vision
