#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <stoker/vision/image_list.h>

namespace stoker::vision {

/// The names are UTF-8 and relative to their folder, since a million `path` objects would take ten times the memory.
struct ImageFiles {
  std::filesystem::path folder{};
  std::vector<std::string> names{};
  at::Tensor labels{};
  std::vector<std::string> class_names{};
  std::filesystem::path mask_folder{};
  /// It is empty if the images have no masks.
  std::vector<std::string> mask_names{};
  MaskClasses mask_classes{};
  std::vector<std::string> skipped{};
};

/// Makes the list, without its damaged files if `options` asks for that.
ImageList finish_list(ImageFiles files, const ImageListOptions& options);

}  // namespace stoker::vision
