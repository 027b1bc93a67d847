#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include <ATen/core/Tensor.h>

namespace stoker::vision {

struct Size {
  /// One number means a square.
  Size(int64_t side) : Size(side, side) {}
  Size(int64_t height, int64_t width) : height(height), width(width) {}
  bool operator==(const Size&) const = default;

  int64_t height;
  int64_t width;
};

struct Box {
  int64_t top = 0;
  int64_t left = 0;
  int64_t height = 0;
  int64_t width = 0;
};

/// Both are antialiased, as Pillow's are.
enum class Interpolation : uint8_t { Bilinear, Bicubic };

class PixelSource;

/// Holds an image, and perhaps its segmentation mask. It never changes, so copies share its memory.
class Image {
 public:
  /// `pixels` is [channels, height, width] on the CPU, as uint8 or float32, and is not copied. `mask` holds a class for
  /// each pixel, as [height, width].
  explicit Image(at::Tensor pixels, const at::Tensor& mask = {});

  /// Reads a JPEG, PNG or WebP file, whatever its name, as upright 8-bit RGB. What is transparent becomes white. A JPEG
  /// is decoded only when its pixels are needed, so any later call may throw the `IoError` for a damaged file.
  static Image open(const std::filesystem::path& path);
  /// Does the same for the bytes of a file.
  static Image decode(std::string bytes);
  /// Views a `cv::Mat` of 8-bit grey, BGR or BGRA pixels without a copy, and keeps it alive. Alpha is ignored.
  template <class Mat>
  static Image from_opencv(const Mat& mat) {
    auto owner = std::make_shared<const Mat>(mat);
    return from_bgr({.data = owner->data,
                     .size = {owner->rows, owner->cols},
                     .channels = owner->channels(),
                     .row_bytes = static_cast<int64_t>(owner->step[0]),
                     .is_8_bit = owner->depth() == 0,
                     .owner = owner});
  }

  Size size() const;
  /// Returns [channels, height, width], with colours in RGB order. Do not change it in place.
  at::Tensor pixels() const;
  /// Returns int64 [height, width], or an undefined tensor.
  const at::Tensor& mask() const { return mask_; }
  Image with_mask(const at::Tensor& mask) const;

  /// Cuts `box` out of the image and its mask, and scales it to `size`. Of a JPEG, it decodes only that part, and at no
  /// more detail than the result needs.
  Image resized_crop(const Box& box, Size size, Interpolation interpolation = Interpolation::Bilinear) const;

 private:
  struct BgrView {
    uint8_t* data;
    Size size;
    int64_t channels;
    int64_t row_bytes;
    bool is_8_bit;
    std::shared_ptr<const void> owner;
  };

  explicit Image(std::shared_ptr<const PixelSource> source) : source_(std::move(source)) {}
  static Image from_bgr(const BgrView& view);

  std::shared_ptr<const PixelSource> source_;
  at::Tensor mask_;
};

/// Maps a mask's grey values or palette indices, or its colours as 0xRRGGBB, to classes: `{{255, 1}}`.
using MaskClasses = std::map<int64_t, int64_t>;

/// Reads a PNG mask as int64 [height, width]. A grey value or palette index that `classes` lacks is its own class.
at::Tensor read_mask(const std::filesystem::path& path, const MaskClasses& classes = {});

}  // namespace stoker::vision
