#pragma once

#include <cstdint>
#include <span>

#include <stoker/vision/image.h>

namespace stoker::vision {

/// Says how stored pixels become upright: they are first transposed, and then flipped.
class Orientation {
 public:
  Orientation() = default;
  /// Reads the tag from EXIF data, with or without the header that JPEG gives it. Without a valid tag, nothing changes.
  explicit Orientation(std::span<const uint8_t> exif);

  /// Converts a stored size to the upright one, or back.
  Size turned(Size size) const { return transposes_ ? Size(size.width, size.height) : size; }
  /// Returns where a box of the upright image lies among the stored pixels.
  Box stored_box(Box box, Size upright) const;
  /// Turns the last two dimensions.
  at::Tensor upright(at::Tensor stored) const;

 private:
  bool transposes_ = false;
  bool flips_rows_ = false;
  bool flips_columns_ = false;
};

}  // namespace stoker::vision
