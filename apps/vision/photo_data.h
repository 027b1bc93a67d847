#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <stoker/vision/image_list.h>

#include "vision/flags.h"

namespace app {

/// Reads class folders or a table. `class_names` may be empty.
stoker::vision::ImageList read_labelled_photos(const std::string& path, const std::vector<std::string>& class_names,
                                               const VisionFlags& flags);

/// Reads `--data`, and takes the images to evaluate on from `--eval`, from its val or test folder, or else from itself.
stoker::vision::ImageSplit read_photo_splits(const VisionFlags& flags, bool has_test_size);

/// Covers the files' names and labels, so that a resume notices other images.
int64_t photo_checksum(const stoker::vision::ImageList& images);

}  // namespace app
