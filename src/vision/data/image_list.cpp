#include <algorithm>
#include <utility>

#include <ATen/Parallel.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>

#include "core/messages/rethrow.h"
#include "data/parallel_fetch.h"
#include "runtime/platform/paths.h"
#include "vision/data/image_files.h"
#include "vision/data/scan_progress.h"
#include "vision/pixels.h"

namespace stoker::vision {
namespace {

class ImageDataset final : public Dataset, public FetchesInParallel {
 public:
  ImageDataset(ImageList images, Transform transform) : images_(std::move(images)), transform_(std::move(transform)) {}

  int64_t size() const override { return images_.size(); }

  Samples fetch(const FetchRequest& request) const override {
    std::vector<Sample> samples(request.indices.size());
    at::parallel_for(0, std::ssize(samples), 1, [&](int64_t begin, int64_t end) {
      for (auto row = static_cast<size_t>(begin); std::cmp_less(row, end); ++row) {
        samples[row] = get(request.indices[row], request.rng(request.indices[row]));
      }
    });
    return samples;
  }

 private:
  Sample get(int64_t index, Rng rng) const try {
    const Image original = images_.image(index);
    const Image image = transform_ ? transform_(original, rng) : original;
    if (original.mask().defined() && !image.mask().defined()) {
      throw DataError("a transform has dropped the mask; pass image.mask() on to the Image that it returns");
    }
    Sample sample = {{"inputs", image.pixels()}};
    if (image.mask().defined() || images_.labels().defined()) {
      sample.set("labels", image.mask().defined() ? image.mask() : images_.labels()[index]);
    }
    return sample;
  } catch (const IoError& error) {
    throw IoError(fmt::format("{}{}", error.what(), size() > 1 ? "; skip_damaged leaves such files out" : ""));
  } catch (const std::exception&) {
    rethrow_as<DataError>(fmt::format("preparing '{}'", to_utf8(images_.path(index))));
  }

  ImageList images_;
  Transform transform_;
};

/// Returns an empty text for each file that is whole.
std::vector<std::string> find_damage(const ImageList& images, const Logger& logger) {
  constexpr int64_t kFilesBetweenUpdates = 128;
  std::vector<std::string> errors(static_cast<size_t>(images.size()));
  ScanProgress progress(logger, "checking images");
  for (int64_t first = 0; first < images.size(); first += kFilesBetweenUpdates) {
    const int64_t last = std::min(first + kFilesBetweenUpdates, images.size());
    at::parallel_for(first, last, 1, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        try {
          const Image image = images.image(index);
          image.resized_crop(whole(image.size()), 1);  // This reads all of a JPEG's data, at the least cost.
        } catch (const Error& error) {
          errors[static_cast<size_t>(index)] = error.what();
        }
      }
    });
    progress.update(last, static_cast<double>(last) / static_cast<double>(images.size()));
  }
  return errors;
}

ImageFiles pick_files(const ImageFiles& all, const std::vector<int64_t>& indices) {
  ImageFiles picked{.folder = all.folder,
                    .class_names = all.class_names,
                    .mask_folder = all.mask_folder,
                    .mask_classes = all.mask_classes,
                    .skipped = all.skipped};
  for (const int64_t index : indices) {
    picked.names.push_back(all.names[static_cast<size_t>(index)]);
    if (!all.mask_names.empty()) {
      picked.mask_names.push_back(all.mask_names[static_cast<size_t>(index)]);
    }
  }
  picked.labels = all.labels.defined() ? all.labels.index_select(0, at::tensor(indices, at::kLong)) : all.labels;
  return picked;
}

size_t checked_index(int64_t index, int64_t size) {
  if (index < 0 || index >= size) {
    throw ArgumentError(fmt::format("there is no image {} in a list of {}", index, size));
  }
  return static_cast<size_t>(index);
}

}  // namespace

ImageList finish_list(ImageFiles files, const ImageListOptions& options) {
  const auto all = std::make_shared<const ImageFiles>(std::move(files));
  if (!options.skip_damaged) {
    return ImageList(all);
  }
  std::vector<int64_t> whole_files;
  std::vector<std::string> skipped;
  for (int64_t index = 0; std::string& error : find_damage(ImageList(all), options.logger)) {
    error.empty() ? whole_files.push_back(index) : skipped.push_back(std::move(error));
    ++index;
  }
  if (whole_files.empty()) {
    throw DataError(fmt::format("none of the {} images can be read: {}", skipped.size(), skipped.at(0)));
  }
  if (!skipped.empty()) {
    constexpr size_t kMostShown = 10;
    options.logger.warn(fmt::format("skipped {} of {} images, which are damaged or missing:\n  {}{}", skipped.size(),
                                    all->names.size(),
                                    fmt::join(std::span(skipped).first(std::min(skipped.size(), kMostShown)), "\n  "),
                                    skipped.size() > kMostShown ? "\n  and more" : ""));
  }
  ImageFiles kept = pick_files(*all, whole_files);
  kept.skipped = std::move(skipped);
  return ImageList(std::make_shared<const ImageFiles>(std::move(kept)));
}

ImageList::ImageList(std::shared_ptr<const ImageFiles> files) : files_(std::move(files)) {}

int64_t ImageList::size() const {
  return std::ssize(files_->names);
}

std::filesystem::path ImageList::path(int64_t index) const {
  return files_->folder / path_from_utf8(files_->names[checked_index(index, size())]);
}

Image ImageList::image(int64_t index) const {
  Image image = Image::open(path(index));
  if (files_->mask_names.empty()) {
    return image;
  }
  const std::filesystem::path file =
      files_->mask_folder / path_from_utf8(files_->mask_names[static_cast<size_t>(index)]);
  const at::Tensor mask = read_mask(file, files_->mask_classes);
  if (const Size own = image.size(); own != Size(mask.size(0), mask.size(1))) {
    throw DataError(fmt::format("'{}' is {} by {} when upright, but its mask '{}' is {} by {}", to_utf8(path(index)),
                                own.height, own.width, to_utf8(file), mask.size(0), mask.size(1)));
  }
  return image.with_mask(mask);
}

const at::Tensor& ImageList::labels() const {
  return files_->labels;
}

const std::vector<std::string>& ImageList::class_names() const {
  return files_->class_names;
}

const std::vector<std::string>& ImageList::skipped() const {
  return files_->skipped;
}

ImageList ImageList::select(const std::vector<int64_t>& indices) const {
  std::ranges::for_each(indices, [&](int64_t index) { checked_index(index, size()); });
  return ImageList(std::make_shared<const ImageFiles>(pick_files(*files_, indices)));
}

ImageSplit ImageList::split(SplitOptions options) const {
  const bool has_classes = labels().defined() && labels().dim() == 1 && !labels().is_floating_point();
  if (has_classes && !options.stratify.defined() && !options.groups.defined()) {
    options.stratify = labels();
  }
  const DatasetSplit parts = train_test_split(dataset(), options);
  return {.train = select(parts.train_indices), .test = select(parts.test_indices)};
}

std::shared_ptr<Dataset> ImageList::dataset(Transform transform) const {
  return std::make_shared<ImageDataset>(*this, std::move(transform));
}

}  // namespace stoker::vision
