#include <algorithm>
#include <array>
#include <vector>

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <png.h>

#include <stoker/core/error.h>

#include "vision/codecs/formats.h"
#include "vision/codecs/orientation.h"

namespace stoker::vision {
namespace {

/// Decodes one file once.
class PngDecoder {
 public:
  explicit PngDecoder(const EncodedImage& file)
      : file_(&file),
        rest_(file.bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, jump_back, ignore_warning)),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  /// Returns 8-bit RGB, or RGBA if anything can be transparent.
  Raster read_colours() {
    return read([this] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_gray_to_rgb(png_);
    });
  }

  /// Returns the stored grey values, palette indices or colours, without alpha. Only grey keeps 16 bits, as two bytes.
  Raster read_values(bool applies_palette) {
    return read([this, applies_palette] {
      if (applies_palette && png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) {
        png_set_palette_to_rgb(png_);
      }
      png_set_packing(png_);
      png_set_strip_alpha(png_);
      if ((png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) != 0) {
        png_set_strip_16(png_);
      }
    });
  }

  /// Call it after the pixels are read, since the EXIF data may follow them.
  Orientation orientation() const {
    png_uint_32 length = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &length, &exif);
    return Orientation({exif, length});
  }

 private:
  template <class Conversions>
  Raster read(const Conversions& set_conversions) {
    if (info_ == nullptr) {
      throw std::bad_alloc();
    }
    run([this] {
      png_set_read_fn(png_, this, read_bytes);
      png_read_info(png_, info_);
    });
    const Size size = file_->checked({png_get_image_height(png_, info_), png_get_image_width(png_, info_)});
    run([&] {
      set_conversions();
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const Raster raster(size, static_cast<int64_t>(png_get_rowbytes(png_, info_)) / size.width);
    std::vector<png_bytep> rows(static_cast<size_t>(size.height));
    std::ranges::generate(rows, [&, y = int64_t{0}]() mutable { return raster.row(y++); });
    run([&] { png_read_image(png_, rows.data()); });
    completes_without_jump(jump_, [this] { png_read_end(png_, info_); });  // The pixels are whole even if this fails.
    return raster;
  }

  template <class Calls>
  void run(const Calls& calls) {
    if (!completes_without_jump(jump_, calls)) {
      file_->fail(message_.data());
    }
  }

  [[noreturn]] static void jump_back(png_structp png, png_const_charp message) {
    auto& self = *static_cast<PngDecoder*>(png_get_error_ptr(png));
    std::string_view(message).copy(self.message_.data(), self.message_.size() - 1);
    std::longjmp(self.jump_, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
  }

  static void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  static void read_bytes(png_structp png, png_bytep destination, size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) {
      png_error(png, "it is cut short");
    }
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(destination), count));
  }

  const EncodedImage* file_;
  std::string_view rest_;
  std::jmp_buf jump_{};
  std::array<char, 200> message_{};
  png_structp png_;
  png_infop info_;
};

/// `value` is a pixel's bytes as one number.
int64_t class_of_pixel(int64_t value, bool is_colour, const MaskClasses& classes, const EncodedImage& file) {
  if (const auto found = classes.find(value); found != classes.end()) {
    return found->second;
  }
  if (!is_colour) {
    return value;
  }
  constexpr int64_t kGreyStep = 0x010101;
  if (value % kGreyStep != 0) {
    throw DataError(fmt::format("the mask {} has the colour 0x{:06X}; give each colour its class in mask_classes",
                                file.name, value));
  }
  return class_of_pixel(value / kGreyStep, /*is_colour=*/false, classes, file);
}

}  // namespace

at::Tensor decode_png(const EncodedImage& file) {
  PngDecoder decoder(file);
  const Raster raster = decoder.read_colours();
  const Raster rgb = raster.channels() == 4 ? over_white(raster.bytes(), raster.size()) : raster;
  return decoder.orientation().upright(rgb.pixels());
}

at::Tensor read_mask(const std::filesystem::path& path, const MaskClasses& classes) {
  const EncodedImage file = EncodedImage::read(path);
  if (format_of(file.bytes) != Format::Png) {
    file.fail("a mask must be a PNG, since lossy compression makes up classes along the edges");
  }
  PngDecoder decoder(file);
  // An optimiser turns a mask of colours into a palette, in an order that differs from file to file.
  const bool names_colours = !classes.empty() && classes.rbegin()->first > 255;
  const Raster raster = decoder.read_values(names_colours);
  const at::Tensor mask = at::empty({raster.size().height, raster.size().width}, at::kLong);
  const uint8_t* byte = raster.bytes().data();
  int64_t last_value = -1;
  int64_t last_class = 0;
  for (int64_t& pixel : std::span(mask.mutable_data_ptr<int64_t>(), static_cast<size_t>(mask.numel()))) {
    int64_t value = 0;
    for (int64_t i = 0; i < raster.channels(); ++i) {
      value = (value * 256) + *byte++;
    }
    if (value != last_value) {  // Neighbours mostly have one class, which saves the lookup.
      last_class = class_of_pixel(value, raster.channels() == 3, classes, file);
      last_value = value;
    }
    pixel = last_class;
  }
  return decoder.orientation().upright(mask);
}

}  // namespace stoker::vision
