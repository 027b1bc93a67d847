#pragma once

#include <cstdint>

#include <stoker/vision/preprocessing.h>

namespace stoker::vision {

/// Returns the length that evaluation scales an image's shorter side to, before it crops.
int64_t shorter_side_before_crop(const Preprocessing& preprocessing);

}  // namespace stoker::vision
