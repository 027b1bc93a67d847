#include "vision/photo_data.h"

#include <filesystem>
#include <map>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "common/checks.h"
#include "common/program.h"
#include "common/words.h"
#include "vision/photo_tables.h"

namespace app {
namespace {

using Subfolders = std::map<std::string, std::filesystem::path>;

/// Maps each visible subfolder's name, in lower case, to its path.
Subfolders subfolders_of(const std::filesystem::path& folder) {
  Subfolders found;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    if (const std::string name = entry.path().filename().string();
        entry.is_directory(unreadable) && !name.starts_with('.') && name != "__MACOSX") {
      found.emplace(lower_case(name), entry.path());
    }
  }
  return found;
}

struct SplitFolders {
  std::string train;
  std::string eval{};
};

SplitFolders find_split_folders(const std::string& data, const stoker::Logger& logger) {
  const Subfolders folders = subfolders_of(data);
  const auto train = folders.find(folders.contains("train") ? "train" : "training");
  std::vector<std::filesystem::path> others;
  for (const char* name : {"val", "valid", "validation", "eval", "test", "testing"}) {
    if (folders.contains(name)) {
      others.push_back(folders.at(name));
    }
  }
  // A folder named "train" may also be a class, of trains.
  if (train == folders.end() || (others.empty() && folders.size() > 1) || subfolders_of(train->second).empty()) {
    return {.train = data};
  }
  SplitFolders splits{.train = train->second.string()};
  for (const std::filesystem::path& other : others) {
    if (subfolders_of(other).empty()) {
      logger.warn(
          fmt::format("'{}' has no class folders, so it is not evaluated; --predict labels it", other.string()));
    } else if (splits.eval.empty()) {
      splits.eval = other.string();
    } else {
      logger.info(
          fmt::format("'{}' is kept aside; afterwards, give it as --eval with the trained --model", other.string()));
    }
  }
  return splits;
}

}  // namespace

stoker::vision::ImageList read_labelled_photos(const std::string& path, const std::vector<std::string>& class_names,
                                               const VisionFlags& flags) {
  const stoker::vision::ImageListOptions options{
      .class_names = class_names, .skip_damaged = flags.skip_damaged, .logger = logger_for(flags.args)};
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent) ? read_photo_table(path, flags, options)
                                                        : stoker::vision::image_folder(path, options);
}

stoker::vision::ImageSplit read_photo_splits(const VisionFlags& flags, bool has_test_size) {
  const SplitFolders folders = find_split_folders(flags.data, logger_for(flags.args));
  const stoker::vision::ImageList images = read_labelled_photos(folders.train, {}, flags);
  if (images.class_names().size() < 2) {
    throw stoker::DataError(fmt::format("every image of '{}' is of the class '{}', so there is nothing to learn",
                                        folders.train, images.class_names().at(0)));
  }
  const std::string& eval = flags.eval.empty() ? folders.eval : flags.eval;
  if (eval.empty() || has_test_size) {
    return images.split({.test_size = flags.test_size});  // The split is the same for every --seed.
  }
  return {.train = images, .test = read_labelled_photos(eval, images.class_names(), flags)};
}

int64_t photo_checksum(const stoker::vision::ImageList& images) {
  const at::Tensor labels = images.labels().contiguous();
  int64_t sum = add_to_checksum(0, {static_cast<const char*>(labels.const_data_ptr()), labels.nbytes()});
  for (int64_t index = 0; index < images.size(); index += 1 + (images.size() / 10'000)) {
    sum = add_to_checksum(sum, images.path(index).filename().string());
  }
  return sum;
}

}  // namespace app
