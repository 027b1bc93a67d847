#include "io/charts/picture.h"

#include <cstdint>
#include <string_view>

#include <ATen/ops/constant_pad_nd.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/tensor_dict.h>

#include "io/files/crc32.h"

namespace stoker {
namespace {

std::string big_endian(uint64_t value) {
  return {static_cast<char>(value >> 24U), static_cast<char>(value >> 16U), static_cast<char>(value >> 8U),
          static_cast<char>(value)};
}

std::string png_chunk(std::string_view type, std::string_view content) {
  const std::string body = fmt::format("{}{}", type, content);
  return big_endian(content.size()) + body + big_endian(zip_crc32(body));
}

/// Returns a zlib stream of stored blocks, which ends with the Adler-32 of `bytes`.
std::string stored_zlib_stream(std::string_view bytes) {
  constexpr size_t kBlockBytes = 0xFFFF;
  constexpr uint64_t kAdlerModulus = 65'521;
  std::string stream = "\x78\x01";
  uint64_t low = 1;
  uint64_t high = 0;
  for (size_t start = 0; start < bytes.size(); start += kBlockBytes) {
    const std::string_view block = bytes.substr(start, kBlockBytes);
    stream += static_cast<char>(start + block.size() == bytes.size() ? 1 : 0);
    for (const size_t length : {block.size(), ~block.size()}) {
      stream += {static_cast<char>(length), static_cast<char>(length >> 8U)};
    }
    stream += block;
    for (const char byte : block) {
      low += static_cast<uint8_t>(byte);
      high += low;
    }
    low %= kAdlerModulus;
    high %= kAdlerModulus;
  }
  return stream + big_endian((high << 16U) | low);
}

}  // namespace

at::Tensor displayable_pixels(const at::Tensor& pixels) {
  constexpr int64_t kMostPixels = int64_t{4096} * 4096;
  const at::Tensor image = pixels.defined() && pixels.dim() == 2 ? pixels.unsqueeze(0) : pixels;
  if (!image.defined() || image.dim() != 3 || (image.size(0) != 1 && image.size(0) != 3) || image.numel() == 0 ||
      (!image.is_floating_point() && image.scalar_type() != at::kByte)) {
    throw ArgumentError(
        fmt::format("an image to log must be uint8 or floating-point, and [3, height, width], "
                    "[1, height, width] or [height, width], but it is {}",
                    describe(pixels)));
  }
  if (image.size(1) * image.size(2) > kMostPixels) {
    throw ArgumentError(fmt::format("an image to log may have {} pixels, but it is {}", kMostPixels, describe(pixels)));
  }
  const at::Tensor on_host = image.detach().cpu();
  return on_host.is_floating_point() ? on_host.to(at::kFloat).nan_to_num().clamp(0, 1).mul(255).round().to(at::kByte)
                                     : on_host.clone();
}

std::string to_stored_png(const at::Tensor& pixels) {
  // Each row starts with a zero, which says that it is not filtered.
  const at::Tensor rows = at::constant_pad_nd(pixels.permute({1, 2, 0}).flatten(1), {1, 0}).contiguous();
  const char colour_type = pixels.size(0) == 3 ? 2 : 0;
  const std::string header = big_endian(static_cast<uint64_t>(pixels.size(2))) +
                             big_endian(static_cast<uint64_t>(pixels.size(1))) + std::string{8, colour_type, 0, 0, 0};
  return "\x89PNG\r\n\x1A\n" + png_chunk("IHDR", header) +
         png_chunk("IDAT", stored_zlib_stream({static_cast<const char*>(rows.const_data_ptr()), rows.nbytes()})) +
         png_chunk("IEND", "");
}

}  // namespace stoker
