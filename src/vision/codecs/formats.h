#pragma once

#include <csetjmp>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "vision/pixels.h"

namespace stoker::vision {

struct EncodedImage {
  static EncodedImage read(const std::filesystem::path& path);

  const uint8_t* data() const { return reinterpret_cast<const uint8_t*>(bytes.data()); }
  /// Throws an `IoError` that names the image.
  [[noreturn]] void fail(std::string_view reason) const;
  /// Refuses an absurd size. Call it before any pixels are allocated.
  Size checked(Size size) const;

  /// Names the image in messages.
  std::string name{};
  std::string bytes{};
};

enum class Format : uint8_t { Jpeg, Png, Webp, Other };

inline constexpr size_t kSignatureBytes = 12;
/// Tells the format from a file's first bytes.
Format format_of(std::string_view start);

std::shared_ptr<const PixelSource> decode_image(EncodedImage file);

// Each of these gives upright 8-bit RGB.
std::shared_ptr<const PixelSource> open_jpeg(EncodedImage file);
at::Tensor decode_png(const EncodedImage& file);
at::Tensor decode_webp(const EncodedImage& file);

/// Turns RGBA into RGB over a white background, since the colour of a transparent pixel is arbitrary.
Raster over_white(std::span<const uint8_t> rgba, Size size);

/// Runs `calls` into a C library that reports an error by jumping to `target`, and returns false if it did. The jump
/// runs no destructors, so `calls` must own no objects.
template <class Calls>
bool completes_without_jump(std::jmp_buf& target, const Calls& calls) {
  if (setjmp(target) != 0) {  // NOLINT(modernize-avoid-setjmp-longjmp)
    return false;
  }
  calls();
  return true;
}

}  // namespace stoker::vision
