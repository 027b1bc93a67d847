#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include <fmt/format.h>
// These need <cstdio> first, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "vision/codecs/formats.h"
#include "vision/codecs/orientation.h"

namespace stoker::vision {
namespace {

/// Photoshop stores inks inverted, and other programs follow it. So each value is the light that an ink lets through.
Raster inks_to_rgb(const Raster& inks) {
  const Raster rgb(inks.size(), 3);
  const std::span<const uint8_t> in = inks.bytes();
  const std::span<uint8_t> out = rgb.bytes();
  for (size_t pixel = 0; pixel < in.size(); pixel += 4) {
    for (size_t channel = 0; channel < 3; ++channel) {
      out[(pixel / 4 * 3) + channel] = static_cast<uint8_t>(((in[pixel + channel] * in[pixel + 3]) + 127) / 255);
    }
  }
  return rgb;
}

/// Decodes one file once.
class JpegDecoder {
 public:
  explicit JpegDecoder(const EncodedImage& file) : file_(&file) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = jump_back;
    errors_.emit_message = heed_warning;
    progress_.progress_monitor = limit_scans;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  /// Returns the stored size. Call it before the other methods.
  Size read_header() {
    run([this] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, file_->data(), static_cast<uint32_t>(file_->bytes.size()));
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info_, TRUE);
    });
    return file_->checked({info_.image_height, info_.image_width});
  }

  Orientation orientation() const {
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      if (std::string_view(reinterpret_cast<const char*>(marker->data), marker->data_length).starts_with("Exif")) {
        return Orientation({marker->data, marker->data_length});
      }
    }
    return {};
  }

  /// The end marker cannot occur within the compressed pixels, so a file that lacks it may have been cut short.
  bool has_end_marker() const {
    const size_t found = file_->bytes.rfind("\xFF\xD9");
    return found != std::string::npos && found >= file_->bytes.size() - info_.src->bytes_in_buffer;
  }

  /// Decodes `box` of the stored image, at 1 / `divisor` of its resolution.
  at::Tensor decode(const Box& box, int64_t divisor) {
    const bool has_inks = info_.num_components == 4;
    info_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    info_.scale_num = 1;
    info_.scale_denom = static_cast<unsigned>(divisor);
    run([this] { jpeg_start_decompress(&info_); });
    const auto scaled = [&](int64_t position) { return (position + (divisor / 2)) / divisor; };
    const int64_t top = std::min<int64_t>(scaled(box.top), info_.output_height - 1);
    const int64_t left = std::min<int64_t>(scaled(box.left), info_.output_width - 1);
    // A check of the whole file must reach its last row, however little of the image that holds.
    const bool reaches_bottom = std::cmp_equal(box.top + box.height, info_.image_height);
    const int64_t height =
        std::max<int64_t>((reaches_bottom ? info_.output_height : scaled(box.top + box.height)) - top, 1);
    const int64_t width = std::max<int64_t>(scaled(box.left + box.width) - left, 1);

    const int64_t first_column = limit_columns(left, left + width);
    const Raster rows({height, info_.output_width}, info_.output_components);
    run([&] {
      if (top > 0) {
        jpeg_skip_scanlines(&info_, static_cast<JDIMENSION>(top));
      }
      for (int64_t y = 0; y < height; ++y) {
        JSAMPROW row = rows.row(y);
        jpeg_read_scanlines(&info_, &row, 1);
      }
    });
    return (has_inks ? inks_to_rgb(rows) : rows).pixels().narrow(2, left - first_column, width);
  }

 private:
  /// Returns the first column that will be decoded. The margin gives chroma upsampling its neighbours.
  int64_t limit_columns(int64_t left, int64_t right) {
    constexpr int64_t kMargin = 4;
    auto first = static_cast<JDIMENSION>(std::max<int64_t>(left - kMargin, 0));
    auto count = static_cast<JDIMENSION>(std::min<int64_t>(right + kMargin, info_.output_width)) - first;
    run([&] { jpeg_crop_scanline(&info_, &first, &count); });
    return first;
  }

  template <class Calls>
  void run(const Calls& calls) {
    if (completes_without_jump(jump_, calls)) {
      return;
    }
    if (info_.input_scan_number > kMaxScans) {
      file_->fail(fmt::format("it has more than {} progressive scans", kMaxScans));
    }
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    file_->fail(is_cut_short_ ? "it is cut short" : message.data());
  }

  static JpegDecoder& owner_of(j_common_ptr info) { return *static_cast<JpegDecoder*>(info->client_data); }

  [[noreturn]] static void jump_back(j_common_ptr info) {
    std::longjmp(owner_of(info).jump_, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
  }

  /// libjpeg only warns where it fills lost pixels with grey. Other warnings, such as of stray bytes, lose nothing.
  static void heed_warning(j_common_ptr info, int level) {
    const int code = level < 0 ? info->err->msg_code : JMSG_NOMESSAGE;
    owner_of(info).is_cut_short_ |= code == JWRN_JPEG_EOF;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
      jump_back(info);
    }
  }

  static void limit_scans(j_common_ptr info) {
    if (owner_of(info).info_.input_scan_number > kMaxScans) {
      jump_back(info);
    }
  }

  /// Each scan takes a pass over the image, so a small file of many could take hours. Photographs have about ten.
  static constexpr int kMaxScans = 100;

  const EncodedImage* file_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
  bool is_cut_short_ = false;
};

class JpegSource final : public PixelSource {
 public:
  explicit JpegSource(EncodedImage file) : file_(std::move(file)) {
    JpegDecoder decoder(file_);
    const Size stored = decoder.read_header();
    orientation_ = decoder.orientation();
    size_ = orientation_.turned(stored);
    if (!decoder.has_end_marker()) {  // Otherwise the error would depend on where a random crop falls.
      decoder.decode(whole(stored), kDivisors.front());
    }
  }

  Size size() const override { return size_; }
  at::Tensor pixels() const override { return resized_crop(whole(size_), size_, Interpolation::Bilinear); }

  at::Tensor resized_crop(const Box& box, Size size, Interpolation interpolation) const override {
    // With twice the pixels that the result has, the antialiased resize hides the decoder's coarser scaling.
    const int64_t spare = std::min(box.height / (2 * size.height), box.width / (2 * size.width));
    const int64_t divisor = *std::ranges::find_if(kDivisors, [&](int64_t each) { return each <= spare || each == 1; });
    JpegDecoder decoder(file_);
    decoder.read_header();
    const at::Tensor part = decoder.decode(orientation_.stored_box(box, size_), divisor);
    return orientation_.upright(resize_pixels(part, orientation_.turned(size), interpolation));
  }

 private:
  static constexpr std::array<int64_t, 4> kDivisors = {8, 4, 2, 1};

  EncodedImage file_;
  Orientation orientation_;
  Size size_ = 0;
};

}  // namespace

std::shared_ptr<const PixelSource> open_jpeg(EncodedImage file) {
  return std::make_shared<JpegSource>(std::move(file));
}

}  // namespace stoker::vision
