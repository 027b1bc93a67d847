#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/suggest.h"
#include "core/messages/text.h"
#include "io/files/file.h"
#include "vision/data/folder_scan.h"
#include "vision/data/image_files.h"

namespace stoker::vision {
namespace {

/// Finds a class by its exact name, or else by its name in any letter case.
class ClassIndex {
 public:
  explicit ClassIndex(const std::vector<std::string>& names) {
    for (int64_t id = 0; const std::string& name : names) {
      exact_.emplace(name, id);
      folded_.emplace(to_lower(name), id++);
    }
  }

  std::optional<int64_t> find(const std::string& name) const {
    if (const auto found = exact_.find(name); found != exact_.end()) {
      return found->second;
    }
    return count_in_any_case(name) == 1 ? std::optional(folded_.find(to_lower(name))->second) : std::nullopt;
  }
  size_t count_in_any_case(const std::string& name) const { return folded_.count(to_lower(name)); }

 private:
  std::unordered_map<std::string, int64_t> exact_;
  std::unordered_multimap<std::string, int64_t> folded_;
};

void check_found_classes(const std::vector<std::string>& names, const std::filesystem::path& folder,
                         const Logger& logger) {
  const ClassIndex index(names);
  const auto has = [&](const char* name) { return index.count_in_any_case(name) > 0; };
  if (names.size() <= 3 && has("train") && (has("val") || has("valid") || has("validation") || has("test"))) {
    throw DataError(fmt::format("'{}' holds the splits {}, and not classes; list each of them on its own",
                                to_utf8(folder), join_first(names)));
  }
  std::vector<std::string> twins = names;
  std::erase_if(twins, [&](const std::string& name) { return index.count_in_any_case(name) == 1; });
  if (!twins.empty()) {
    logger.warn(
        fmt::format("these folders differ only in letter case, but are separate classes: {}", join_first(twins)));
  }
}

/// Folders that each hold the same folders are most likely splits, with the classes inside.
void warn_of_nested_classes(const ImageFiles& files, const Logger& logger) {
  std::map<std::string_view, std::set<std::string_view>> inner_by_outer;
  for (const std::string_view name : files.names) {
    const size_t first = name.find('/');
    const size_t second = name.find('/', first + 1);
    if (second == std::string_view::npos) {
      return;
    }
    inner_by_outer[name.substr(0, first)].insert(name.substr(first + 1, second - first - 1));
  }
  const std::set<std::string_view>& inner = inner_by_outer.begin()->second;
  if (inner.size() > 1 && inner_by_outer.size() > 1 &&
      std::ranges::all_of(inner_by_outer, [&](const auto& entry) { return entry.second == inner; })) {
    logger.warn(fmt::format(
        "the classes are {}, but each holds the folders {}; if those are the classes, list one of the outer folders",
        join_first(files.class_names), join_first({inner.begin(), inner.end()})));
  }
}

void warn_of_repeats(std::vector<std::string> names, const Logger& logger) {
  std::ranges::sort(names);
  if (const auto repeat = std::ranges::adjacent_find(names); repeat != names.end()) {
    logger.warn(fmt::format("files such as '{}' are listed more than once, so a split may put them on both sides",
                            shorten(*repeat)));
  }
}

/// Returns the first spelling of a table's entry that names a file, or else an empty text.
std::string find_listed_file(const std::filesystem::path& folder, const std::string& entry) {
  std::string tidy(trim(entry));
  std::ranges::replace(tidy, '\\', '/');
  for (const std::string& stem : {entry, tidy}) {
    for (const char* extension : {"", ".jpg", ".jpeg", ".png", ".webp", ".JPG", ".JPEG", ".PNG"}) {
      if (is_file(folder / path_from_utf8(stem + extension))) {
        return stem + extension;
      }
    }
  }
  return "";
}

std::string without_extension(const std::string& name) {
  return to_utf8(path_from_utf8(name).replace_extension());
}

std::vector<std::string> all_images_in(const std::filesystem::path& folder, const Logger& logger) {
  FolderScan scan(folder, logger);
  std::vector<std::string> names = scan.images_below("");
  scan.finish();
  return names;
}

}  // namespace

ImageList image_folder(const std::filesystem::path& folder, const ImageListOptions& options) {
  FolderScan scan(folder, options.logger);
  const std::vector<std::string> subfolders = scan.subfolders();
  const ClassIndex given(options.class_names);
  ImageFiles files{.folder = folder, .class_names = options.class_names};
  std::vector<int64_t> labels;
  std::vector<std::string> empty;
  for (double done = 0; const std::string& name : subfolders) {
    std::vector<std::string> images = scan.images_below(name, done++ / static_cast<double>(subfolders.size()));
    if (images.empty()) {
      empty.push_back(name);
      continue;
    }
    std::optional<int64_t> label = given.find(name);
    if (options.class_names.empty()) {
      label = std::ssize(files.class_names);
      files.class_names.push_back(name);
    }
    if (!label) {
      throw DataError(
          fmt::format("in '{}': {}", to_utf8(folder), unknown_name_message("class", name, files.class_names)));
    }
    labels.insert(labels.end(), images.size(), *label);
    std::ranges::move(images, std::back_inserter(files.names));
  }
  scan.finish();
  if (!empty.empty()) {
    options.logger.warn(fmt::format("these folders in '{}' have no images: {}", to_utf8(folder), join_first(empty)));
  }
  check_found_classes(files.class_names, folder, options.logger);
  warn_of_nested_classes(files, options.logger);
  files.labels = at::tensor(labels, at::kLong);
  return finish_list(std::move(files), options);
}

ImageList find_images(const std::filesystem::path& path, const ImageListOptions& options) {
  if (is_file(path)) {
    return finish_list({.folder = path.parent_path(), .names = {to_utf8(path.filename())}}, options);
  }
  return finish_list({.folder = path, .names = all_images_in(path, options.logger)}, options);
}

ImageList image_list(const std::filesystem::path& folder, const std::vector<std::string>& files,
                     const at::Tensor& labels, const ImageListOptions& options) {
  if (files.empty() || (labels.defined() && (labels.dim() == 0 || labels.size(0) != std::ssize(files)))) {
    throw ArgumentError(
        fmt::format("image_list needs at least one file, and a row of labels for each, but has {} files "
                    "and labels of {}",
                    files.size(), describe(labels)));
  }
  ImageFiles listed{.folder = folder, .labels = labels, .class_names = options.class_names};
  ScanProgress progress(options.logger, "finding files");
  for (const std::string& entry : files) {
    const std::string found = find_listed_file(folder, entry);
    if (found.empty() && !options.skip_damaged) {
      throw IoError(fmt::format("entry {} of the list is '{}', but '{}' has no such file{}", listed.names.size() + 1,
                                shorten(entry), folder.empty() ? "." : to_utf8(folder),
                                listed.names.empty() ? "" : "; skip_damaged leaves such entries out"));
    }
    listed.names.push_back(found.empty() ? entry : found);
    progress.update(std::ssize(listed.names),
                    static_cast<double>(listed.names.size()) / static_cast<double>(files.size()));
  }
  warn_of_repeats(listed.names, options.logger);
  return finish_list(std::move(listed), options);
}

ImageList images_with_masks(const std::filesystem::path& image_folder, const std::filesystem::path& mask_folder,
                            const ImageListOptions& options) {
  if (is_same_file(image_folder, mask_folder)) {
    throw ArgumentError(
        fmt::format("the images and their masks need two folders, but both are '{}'", to_utf8(mask_folder)));
  }
  ImageFiles files{.folder = image_folder,
                   .names = all_images_in(image_folder, options.logger),
                   .class_names = options.class_names,
                   .mask_folder = mask_folder,
                   .mask_classes = options.mask_classes};
  std::unordered_map<std::string, std::string> masks;
  for (const std::string& name : all_images_in(mask_folder, options.logger)) {
    masks.emplace(without_extension(name), name);
  }
  for (const std::string& name : files.names) {
    const std::string stem = without_extension(name);
    const auto mask = masks.find(masks.contains(stem) ? stem : stem + "_mask");
    if (mask == masks.end() && !options.skip_damaged) {
      throw DataError(
          fmt::format("'{0}' has no mask '{1}.png' or '{1}_mask.png' in '{2}'; skip_damaged leaves such images out",
                      name, stem, to_utf8(mask_folder)));
    }
    files.mask_names.push_back(mask != masks.end() ? mask->second : stem + ".png");
  }
  return finish_list(std::move(files), options);
}

}  // namespace stoker::vision
