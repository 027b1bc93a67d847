#include "vision/photo_data.h"

#include <algorithm>
#include <array>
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

using Subfolders = std::multimap<std::string, std::filesystem::path>;

constexpr std::array kEvalFolderNames = {"val", "valid", "validation", "eval", "test", "testing"};

/// Returns "train" for a name such as "Training_set" or "seg_train", and likewise for the other splits.
std::string split_named_by(const std::string& name) {
  std::string words = lower_case(name);
  std::ranges::replace_if(words, [](char c) { return c == '_' || c == '-' || c == ' '; }, ',');
  for (const std::string& word : split_at_commas(words)) {
    if (word == "train" || word == "training") {
      return "train";
    }
    if (std::ranges::count(kEvalFolderNames, word) > 0) {
      return word;
    }
  }
  return name;
}

/// Lists the visible subfolders, each under its split or else its name.
Subfolders subfolders_of(const std::filesystem::path& folder) {
  Subfolders found;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    if (const std::string name = entry.path().filename().string();
        entry.is_directory(unreadable) && !name.starts_with('.') && name != "__MACOSX") {
      found.emplace(split_named_by(name), entry.path());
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
  const auto train = folders.find("train");
  std::vector<std::filesystem::path> others;
  for (const char* name : kEvalFolderNames) {
    const auto [first, last] = folders.equal_range(name);
    std::transform(first, last, std::back_inserter(others), [](const auto& entry) { return entry.second; });
    std::sort(others.end() - std::distance(first, last), others.end());
  }
  // A folder named "train" may also be a class, of trains.
  if (folders.count("train") != 1 || (others.empty() && folders.size() > 1) || subfolders_of(train->second).empty()) {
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

void check_classes(const stoker::vision::ImageList& images, const std::string& source, const stoker::Logger& logger) {
  const std::vector<std::string>& names = images.class_names();
  if (names.size() < 2) {
    const std::filesystem::path inner = std::filesystem::path(source) / names.at(0);
    throw stoker::DataError(
        fmt::format("every image of '{}' is of the class '{}', so there is nothing to learn{}", source, names.at(0),
                    subfolders_of(inner).empty() ? "" : fmt::format("; try --data '{}'", inner.string())));
  }
  const at::Tensor counts = images.labels().bincount({}, std::ssize(names));
  std::vector<std::string> sizes;
  std::vector<std::string> lone;
  for (int64_t id = 0; const std::string& name : names) {
    const auto count = counts[id++].item<int64_t>();
    sizes.push_back(fmt::format("{} ({})", name, count));
    if (count < 2) {
      lone.push_back(name);
    }
  }
  logger.info("the classes are " + first_of(sizes));
  if (!lone.empty()) {
    logger.warn(
        fmt::format("these classes have only one image, or none: {}. Each distinct label is a class, even a number",
                    first_of(lone)));
  }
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
  check_classes(images, folders.train, logger_for(flags.args));
  const std::string& eval = flags.eval.empty() ? folders.eval : flags.eval;
  if (has_test_size && !eval.empty()) {
    logger_for(flags.args).warn(fmt::format("--test_size holds out training images, so '{}' is not evaluated", eval));
  }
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
