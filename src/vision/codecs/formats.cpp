#include "vision/codecs/formats.h"

#include <array>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "io/files/file.h"

namespace stoker::vision {
namespace {

constexpr uint64_t kMaxImageFileBytes = 1'000'000'000;

bool has_at(std::string_view bytes, size_t offset, std::string_view signature) {
  return bytes.size() >= offset && bytes.substr(offset).starts_with(signature);
}

std::string describe_other_format(std::string_view bytes) {
  struct Known {
    size_t offset;
    std::string_view signature;
    std::string_view name;
  };
  constexpr std::array<Known, 8> kKnown = {{{0, "GIF8", "a GIF"},
                                            {0, "BM", "a BMP"},
                                            {0, "II*", "a TIFF"},
                                            {0, {"MM\0*", 4}, "a TIFF"},
                                            {4, "ftypavi", "an AVIF"},
                                            {4, "ftyp", "a HEIC or a video"},
                                            {0, "<", "a web page or an SVG"},
                                            {0, "version https://git-lfs", "a Git LFS pointer"}}};
  for (const Known& known : kKnown) {
    if (has_at(trim(bytes), known.offset, known.signature) || has_at(bytes, known.offset, known.signature)) {
      return fmt::format("it is {}, and not a JPEG, PNG or WebP image", known.name);
    }
  }
  return bytes.empty() ? "it is empty" : "it is not a JPEG, PNG or WebP image";
}

}  // namespace

EncodedImage EncodedImage::read(const std::filesystem::path& path) {
  return {.name = fmt::format("'{}'", to_utf8(path)), .bytes = InputFile(path).read_rest(kMaxImageFileBytes)};
}

void EncodedImage::fail(std::string_view reason) const {
  throw IoError(fmt::format("cannot decode {}: {}", name, reason));
}

Size EncodedImage::checked(Size size) const {
  if (size.height * size.width > kMaxPixels) {
    fail(fmt::format("it has {} by {} pixels, but the limit is {} in all", size.height, size.width, kMaxPixels));
  }
  return size;
}

Format format_of(std::string_view start) {
  if (start.starts_with("\xFF\xD8\xFF")) {
    return Format::Jpeg;
  }
  if (start.starts_with("\x89PNG")) {
    return Format::Png;
  }
  return start.starts_with("RIFF") && has_at(start, 8, "WEBP") ? Format::Webp : Format::Other;
}

std::shared_ptr<const PixelSource> decode_image(EncodedImage file) {
  switch (format_of(file.bytes)) {
    case Format::Jpeg:
      return open_jpeg(std::move(file));
    case Format::Png:
      return tensor_source(decode_png(file));
    case Format::Webp:
      return tensor_source(decode_webp(file));
    default:
      file.fail(describe_other_format(file.bytes));
  }
}

Raster over_white(std::span<const uint8_t> rgba, Size size) {
  const Raster rgb(size, 3);
  const std::span<uint8_t> out = rgb.bytes();
  for (size_t pixel = 0; pixel < rgba.size(); pixel += 4) {
    const int alpha = rgba[pixel + 3];
    for (size_t channel = 0; channel < 3; ++channel) {
      out[(pixel / 4 * 3) + channel] =
          static_cast<uint8_t>(255 - ((((255 - rgba[pixel + channel]) * alpha) + 127) / 255));
    }
  }
  return rgb;
}

}  // namespace stoker::vision
