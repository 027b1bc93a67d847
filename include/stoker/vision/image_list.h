#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <stoker/core/logger.h>
#include <stoker/data/subsets.h>
#include <stoker/vision/transforms.h>

namespace stoker::vision {

struct ImageListOptions {
  /// Fixes the classes and their order. Give an evaluation set the training set's, since it may lack some.
  std::vector<std::string> class_names{};
  /// Decodes every file once now, and leaves out those that are damaged or missing, with a warning. Otherwise such a
  /// file is an error when it is read.
  bool skip_damaged = false;
  /// This is for `images_with_masks`.
  MaskClasses mask_classes{};
  /// Receives the warnings. At the level `Info`, a long scan shows its progress.
  Logger logger{};
};

struct ImageFiles;
struct ImageSplit;

/// Lists image files, with their labels or masks. It holds no pixels, and is cheap to copy.
class ImageList {
 public:
  explicit ImageList(std::shared_ptr<const ImageFiles> files);

  int64_t size() const;
  std::filesystem::path path(int64_t index) const;
  /// Opens the image, with its mask if the list has masks.
  Image image(int64_t index) const;
  /// Has one row for each image. It is undefined if the list has masks or no labels.
  const at::Tensor& labels() const;
  const std::vector<std::string>& class_names() const;
  /// Holds an error message for each file that `skip_damaged` left out.
  const std::vector<std::string>& skipped() const;

  ImageList select(const std::vector<int64_t>& indices) const;
  /// Works like `train_test_split`, and stratifies by class unless `options` has `groups`.
  ImageSplit split(SplitOptions options = {}) const;

  /// Each sample has the transformed image as "inputs", and its label or mask as "labels". The images of one batch are
  /// read in parallel, on LibTorch's threads.
  std::shared_ptr<Dataset> dataset(Transform transform = {}) const;

 private:
  std::shared_ptr<const ImageFiles> files_;
};

struct ImageSplit {
  ImageList train;
  ImageList test;
};

/// Lists a folder that has one folder for each class, with the images at any depth in those. The classes are in
/// the order of their names. Hidden files are ignored, and other files that are no images get one warning.
ImageList image_folder(const std::filesystem::path& folder, const ImageListOptions& options = {});

/// Lists the images at any depth in a folder, or a single file, without labels.
ImageList find_images(const std::filesystem::path& path, const ImageListOptions& options = {});

/// Lists `files`, such as a table's column, relative to `folder`. A name may lack its extension. `labels` has a row for
/// each file: a class, or numbers of any shape. It may be undefined.
ImageList image_list(const std::filesystem::path& folder, const std::vector<std::string>& files,
                     const at::Tensor& labels = {}, const ImageListOptions& options = {});

/// Pairs each image, such as "a/cat.jpg", with the mask "a/cat.png" or "a/cat_mask.png" in the other folder.
ImageList images_with_masks(const std::filesystem::path& image_folder, const std::filesystem::path& mask_folder,
                            const ImageListOptions& options = {});

}  // namespace stoker::vision
