#include "vision/data/folder_scan.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "io/files/file.h"
#include "vision/codecs/formats.h"

namespace stoker::vision {
namespace {

namespace fs = std::filesystem;

/// Operating systems, archives and file servers leave these, often with copies of the images' names inside.
bool is_system_litter(std::string_view name) {
  constexpr std::array<std::string_view, 5> kNames = {"__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini", "Desktop.ini"};
  return name.starts_with('.') || std::ranges::count(kNames, name) > 0;
}

bool has_image_extension(std::string_view name) {
  constexpr std::array<std::string_view, 6> kExtensions = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp"};
  return std::ranges::count(kExtensions, to_lower(name.substr(std::min(name.rfind('.'), name.size())))) > 0;
}

}  // namespace

FolderScan::FolderScan(fs::path root, const Logger& logger)
    : root_(std::move(root)), logger_(&logger), progress_(logger, "listing files") {
  if (!is_folder(root_)) {
    throw IoError(fmt::format(fmt::runtime(path_exists(root_) ? "'{}' is a file, and not a folder of images"
                                                              : "there is no folder '{}' to read images from"),
                              to_utf8(root_)));
  }
}

FolderScan::Listing FolderScan::list(const std::string& folder, double share) {
  constexpr int64_t kEntriesBetweenUpdates = 1024;
  const fs::path path = root_ / path_from_utf8(folder);
  const std::string prefix = folder.empty() ? "" : folder + "/";
  Listing listing;
  std::error_code error;
  for (fs::directory_iterator entry(platform::extended(path), error), end; !error && entry != end;
       entry.increment(error)) {
    if (const std::string name = to_utf8(entry->path().filename()); !is_system_litter(name)) {
      // The listing has each entry's type, so only a link costs a call. A broken link counts as a file.
      std::error_code broken_link;
      (entry->is_directory(broken_link) ? listing.folders : listing.files).push_back(prefix + name);
    }
    if (++num_entries_ % kEntriesBetweenUpdates == 0) {
      progress_.update(num_entries_, share);
    }
  }
  if (error) {
    fail_on_file("list", path, error);
  }
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  return listing;
}

/// Opening a million files takes minutes, so a file is looked into only if its name does not settle it.
bool FolderScan::is_image(const std::string& name) const {
  if (has_image_extension(name)) {
    return true;
  }
  const fs::path path = root_ / path_from_utf8(name);
  try {
    return is_file(path) && format_of(InputFile(path).read_at(0, kSignatureBytes)) != Format::Other;
  } catch (const IoError&) {
    return false;  // It is too short, or is not ours to read.
  }
}

void FolderScan::collect(const std::string& folder, double share, std::vector<std::string>& images) {
  std::error_code unknown;
  fs::path real = fs::canonical(platform::extended(root_ / path_from_utf8(folder)), unknown);
  if (!unknown && std::ranges::count(open_folders_, real) > 0) {
    return;
  }
  open_folders_.push_back(std::move(real));
  Listing listing = list(folder, share);
  for (std::string& name : listing.files) {
    (is_image(name) ? images : strays_).push_back(std::move(name));
  }
  for (const std::string& inner : listing.folders) {
    collect(inner, share, images);
  }
  open_folders_.pop_back();
}

std::vector<std::string> FolderScan::subfolders() {
  Listing listing = list("", 0);
  std::ranges::move(listing.files, std::back_inserter(strays_));
  std::error_code unknown;
  open_folders_ = {fs::canonical(platform::extended(root_), unknown)};
  return std::move(listing.folders);
}

std::vector<std::string> FolderScan::images_below(const std::string& folder, double share) {
  std::vector<std::string> images;
  collect(folder, share, images);
  has_images_ |= !images.empty();
  return images;
}

void FolderScan::finish() const {
  const bool lie_beside_classes = std::ranges::any_of(strays_, has_image_extension);
  if (!has_images_) {
    throw DataError(
        fmt::format("'{}' has no {}{}", to_utf8(root_),
                    lie_beside_classes ? "folder for each class, with its images inside" : "JPEG, PNG or WebP images",
                    strays_.empty() ? "" : "; it has " + join_first(strays_)));
  }
  if (!strays_.empty()) {
    logger_->warn(fmt::format("passed over {} {} in '{}', for not being JPEG, PNG or WebP images{}: {}", strays_.size(),
                              strays_.size() == 1 ? "file" : "files", to_utf8(root_),
                              lie_beside_classes ? " in a class's folder" : "", join_first(strays_)));
  }
}

}  // namespace stoker::vision
