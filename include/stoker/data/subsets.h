#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <stoker/data/dataset.h>

// These data sets read others on demand, and copy no samples.
namespace stoker {

/// Sample `i` is the sample `indices[i]` of `dataset`, and has its randomness.
std::shared_ptr<Dataset> subset(std::shared_ptr<const Dataset> dataset, std::vector<int64_t> indices);

/// Has the samples of each data set in turn. One that is given twice gets other randomness each time.
std::shared_ptr<Dataset> concatenate_datasets(std::vector<std::shared_ptr<const Dataset>> datasets);

/// Calls `transform` on a sample each time that it is read, perhaps on several threads. It must not change the sample's
/// tensors in place, and must take any randomness from `rng`.
std::shared_ptr<Dataset> map_dataset(std::shared_ptr<const Dataset> dataset,
                                     std::function<Sample(Sample sample, Rng& rng)> transform);

struct SplitOptions {
  /// This fraction of the samples goes to `test`.
  double test_size = 0.2;
  int64_t seed = 42;
  /// Holds each sample's class. Each class is then split in the same proportion, to within one sample.
  at::Tensor stratify{};
  /// Holds each sample's group, such as its patient. No group then has samples on both sides.
  at::Tensor groups{};
};

/// Each side keeps the order of the whole, and has at least one sample.
struct DatasetSplit {
  std::shared_ptr<Dataset> train{};
  std::shared_ptr<Dataset> test{};
  std::vector<int64_t> train_indices{};
  std::vector<int64_t> test_indices{};
};

/// Splits at random. The same options give the same split on every rank and every system.
DatasetSplit train_test_split(const std::shared_ptr<const Dataset>& dataset, const SplitOptions& options = {});

}  // namespace stoker
