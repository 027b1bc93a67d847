#pragma once

#include <cstdint>

#include <stoker/vision/preprocessing.h>

namespace stoker::vision {

/// Returns whether evaluation crops an image, and does not squeeze it.
inline bool crops_centre(const Preprocessing& preprocessing) {
  return preprocessing.crop_fraction && preprocessing.image_size.height == preprocessing.image_size.width;
}

/// Returns the length that evaluation scales an image's shorter side to, before it crops.
int64_t shorter_side_before_crop(const Preprocessing& preprocessing);

}  // namespace stoker::vision
