#pragma once

#include <string>
#include <vector>

#include <stoker/vision/image_list.h>

#include "vision/flags.h"

// Without stoker::tabular, these throw an `ArgumentError` that says so.
namespace app {

void require_table_support();

/// The classes are those of `options`, or else the table's own.
stoker::vision::ImageList read_photo_table(const std::string& path, const VisionFlags& flags,
                                           const stoker::vision::ImageListOptions& given);

struct PhotoGuesses {
  std::vector<std::string> files{};
  std::vector<std::string> labels{};
  std::vector<float> probabilities{};
};

void write_photo_guesses(const PhotoGuesses& guesses, const VisionFlags& flags);

}  // namespace app
