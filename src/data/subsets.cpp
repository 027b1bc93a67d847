#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/data/subsets.h>

#include "data/draws.h"
#include "data/one_by_one.h"

namespace stoker {
namespace {

using SharedDataset = std::shared_ptr<const Dataset>;

SharedDataset non_null(SharedDataset dataset, std::string_view caller) {
  if (!dataset) {
    throw ArgumentError(fmt::format("{} was given a null data set", caller));
  }
  return dataset;
}

/// Each inner data set gets a seed of its own, so that it shares no random numbers with the others or the outer one.
std::vector<Sample> fetch_inner(const Dataset& dataset, size_t number, std::span<const int64_t> indices,
                                const FetchRequest& outer) {
  const auto seed = static_cast<int64_t>(epoch_rng(outer.seed, 0, Draw::InnerDataset).fork(number)());
  std::vector<Sample> samples = one_by_one(dataset.fetch({.indices = indices, .epoch = outer.epoch, .seed = seed}));
  if (samples.size() != indices.size()) {
    throw DataError(fmt::format("a data set gave {} samples for {} indices", samples.size(), indices.size()));
  }
  return samples;
}

class SubsetDataset final : public Dataset {
 public:
  SubsetDataset(SharedDataset whole, std::vector<int64_t> indices)
      : whole_(std::move(whole)), indices_(std::move(indices)) {
    const int64_t available = whole_->size();
    for (const int64_t index : indices_) {
      if (index < 0 || index >= available) {
        throw ArgumentError(
            fmt::format("subset was given the index {}, but the data set has {} samples", index, available));
      }
    }
  }

  int64_t size() const override { return std::ssize(indices_); }

  Samples fetch(const FetchRequest& request) const override {
    const std::vector<int64_t> indices = pick(indices_, request.indices);
    return whole_->fetch({.indices = indices, .epoch = request.epoch, .seed = request.seed});
  }

  std::vector<int64_t> lengths() const override {
    const std::vector<int64_t> all = whole_->lengths();
    return all.empty() ? all : pick(all, indices_);
  }

 private:
  static std::vector<int64_t> pick(const std::vector<int64_t>& values, std::span<const int64_t> positions) {
    std::vector<int64_t> picked(positions.size());
    std::ranges::transform(positions, picked.begin(), [&](int64_t at) { return values.at(static_cast<size_t>(at)); });
    return picked;
  }

  SharedDataset whole_;
  std::vector<int64_t> indices_;
};

class ConcatenatedDataset final : public Dataset {
 public:
  explicit ConcatenatedDataset(std::vector<SharedDataset> parts) : parts_(std::move(parts)) {
    for (const SharedDataset& part : parts_) {
      starts_.push_back(starts_.back() + non_null(part, "concatenate_datasets")->size());
    }
  }

  int64_t size() const override { return starts_.back(); }

  Samples fetch(const FetchRequest& request) const override {
    struct Share {
      std::vector<int64_t> indices;
      std::vector<size_t> rows;
    };
    std::map<size_t, Share> shares;
    for (size_t row = 0; const int64_t index : request.indices) {
      const auto part = static_cast<size_t>(std::ranges::upper_bound(starts_, index) - starts_.begin() - 1);
      shares[part].indices.push_back(index - starts_.at(part));
      shares[part].rows.push_back(row++);
    }
    std::vector<Sample> samples(request.indices.size());
    for (const auto& [part, share] : shares) {
      for (size_t i = 0; Sample& sample : fetch_inner(*parts_.at(part), part, share.indices, request)) {
        samples[share.rows[i++]] = std::move(sample);
      }
    }
    return samples;
  }

  std::vector<int64_t> lengths() const override {
    std::vector<int64_t> all;
    for (const SharedDataset& part : parts_) {
      std::ranges::copy(part->lengths(), std::back_inserter(all));
    }
    return std::ssize(all) == size() ? all : std::vector<int64_t>();
  }

 private:
  std::vector<SharedDataset> parts_;
  /// Holds the index of each part's first sample, and then the size of the whole.
  std::vector<int64_t> starts_ = {0};
};

class MappedDataset final : public Dataset {
 public:
  MappedDataset(SharedDataset inner, std::function<Sample(Sample, Rng&)> transform)
      : inner_(std::move(inner)), transform_(std::move(transform)) {}

  int64_t size() const override { return inner_->size(); }

  Samples fetch(const FetchRequest& request) const override {
    std::vector<Sample> samples = fetch_inner(*inner_, 0, request.indices, request);
    for (size_t i = 0; i < samples.size(); ++i) {
      Rng rng = request.rng(request.indices[i]);
      samples[i] = transform_(std::move(samples[i]), rng);
    }
    return samples;
  }

 private:
  SharedDataset inner_;
  std::function<Sample(Sample, Rng&)> transform_;
};

}  // namespace

std::shared_ptr<Dataset> subset(SharedDataset dataset, std::vector<int64_t> indices) {
  return std::make_shared<SubsetDataset>(non_null(std::move(dataset), "subset"), std::move(indices));
}

std::shared_ptr<Dataset> concatenate_datasets(std::vector<SharedDataset> datasets) {
  return std::make_shared<ConcatenatedDataset>(std::move(datasets));
}

std::shared_ptr<Dataset> map_dataset(SharedDataset dataset, std::function<Sample(Sample, Rng&)> transform) {
  return std::make_shared<MappedDataset>(non_null(std::move(dataset), "map_dataset"), std::move(transform));
}

}  // namespace stoker
