#include "vision/codecs/orientation.h"

#include <algorithm>
#include <memory>
#include <string>

#include <libexif/exif-data.h>

namespace stoker::vision {
namespace {

int read_orientation_tag(std::span<const uint8_t> exif) {
  constexpr std::string_view kHeader("Exif\0\0", 6);
  constexpr size_t kMostBytes = 0xFFFE;  // libexif reads no further.
  const std::string_view given(reinterpret_cast<const char*>(exif.data()), std::min(exif.size(), kMostBytes));
  const std::string block = std::string(given.starts_with(kHeader) ? "" : kHeader) + std::string(given);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) {
    throw std::bad_alloc();
  }
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // It would add every missing tag.
  exif_data_load_data(data.get(), reinterpret_cast<const uint8_t*>(block.data()), static_cast<unsigned>(block.size()));
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  if (entry != nullptr && entry->format == EXIF_FORMAT_LONG && entry->size >= sizeof(ExifLong)) {
    return static_cast<int>(exif_get_long(entry->data, order));
  }
  return entry != nullptr && entry->size >= sizeof(ExifShort) ? exif_get_short(entry->data, order) : 1;
}

}  // namespace

Orientation::Orientation(std::span<const uint8_t> exif) {
  const int tag = exif.empty() ? 1 : read_orientation_tag(exif);
  transposes_ = tag >= 5 && tag <= 8;
  flips_rows_ = tag == 3 || tag == 4 || tag == 7 || tag == 8;
  flips_columns_ = tag == 2 || tag == 3 || tag == 6 || tag == 7;
}

Box Orientation::stored_box(Box box, Size upright) const {
  box.top = flips_rows_ ? upright.height - box.top - box.height : box.top;
  box.left = flips_columns_ ? upright.width - box.left - box.width : box.left;
  return transposes_ ? Box{.top = box.left, .left = box.top, .height = box.width, .width = box.height} : box;
}

at::Tensor Orientation::upright(at::Tensor stored) const {
  stored = transposes_ ? stored.transpose(-2, -1) : stored;
  stored = flips_rows_ ? stored.flip(-2) : stored;
  return flips_columns_ ? stored.flip(-1) : stored;
}

}  // namespace stoker::vision
