#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <stoker/core/logger.h>

#include "vision/data/scan_progress.h"

namespace stoker::vision {

/// Finds the images in a folder, and notes the files that it passes over. Names are relative to that folder.
class FolderScan {
 public:
  /// Throws an `IoError` unless `root` is a folder.
  FolderScan(std::filesystem::path root, const Logger& logger);

  /// Returns the root's folders in order, and passes over its files.
  std::vector<std::string> subfolders();
  /// Returns the images at any depth below `folder`, in order. `share` is how much of the whole scan is done.
  std::vector<std::string> images_below(const std::string& folder, double share = 0);

  /// Warns once of all that was passed over. If there was no image, it throws a `DataError` instead.
  void finish() const;

 private:
  struct Listing {
    std::vector<std::string> files;
    std::vector<std::string> folders;
  };

  Listing list(const std::string& folder, double share);
  void collect(const std::string& folder, double share, std::vector<std::string>& images);
  bool is_image(const std::string& name) const;

  std::filesystem::path root_;
  const Logger* logger_;
  ScanProgress progress_;
  int64_t num_entries_ = 0;
  bool has_images_ = false;
  std::vector<std::string> strays_;
  /// Holds the real paths of the folders being read, so that a link back to one of them is not followed.
  std::vector<std::filesystem::path> open_folders_;
};

}  // namespace stoker::vision
