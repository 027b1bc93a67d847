#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <unordered_map>
#include <utility>

#include <ATen/Parallel.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/model_output.h>
#include <stoker/data/weighted_sampling.h>

#include "core/messages/range.h"
#include "data/one_by_one.h"
#include "data/parallel_fetch.h"

namespace stoker {
namespace {

std::vector<double> cumulative_weights(const at::Tensor& weights, int64_t size) {
  if (!weights.defined() || weights.numel() != size) {
    throw ArgumentError(fmt::format("weighted_sampling needs one weight for each of the {} samples, but was given {}",
                                    size, describe(weights)));
  }
  const at::Tensor values = weights.detach().cpu().to(at::kDouble).contiguous();
  std::vector<double> sums(values.const_data_ptr<double>(), values.const_data_ptr<double>() + size);
  if (const auto bad = std::ranges::find_if(sums, [](double each) { return !std::isfinite(each) || each < 0; });
      bad != sums.end()) {
    Range::at_least(0).check(fmt::format("the weight of sample {}", bad - sums.begin()), *bad);
  }
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  Range::above(0).check("the sum of the samples' weights", sums.empty() ? 0 : sums.back());
  return sums;
}

class WeightedDraws final : public Dataset {
 public:
  WeightedDraws(std::shared_ptr<const Dataset> inner, std::vector<double> sums, int64_t size)
      : inner_(std::move(inner)), sums_(std::move(sums)), size_(size) {}

  int64_t size() const override { return size_; }

  Samples fetch(const FetchRequest& request) const override {
    std::vector<Sample> samples(request.indices.size());
    const auto draw_rows = [&](int64_t begin, int64_t end) {
      for (auto row = static_cast<size_t>(begin); std::cmp_less(row, end); ++row) {
        samples[row] = draw(request.epoch, request.rng(request.indices[row]));
      }
    };
    dynamic_cast<const FetchesInParallel*>(inner_.get()) != nullptr
        ? at::parallel_for(0, std::ssize(samples), 1, draw_rows)
        : draw_rows(0, std::ssize(samples));
    return samples;
  }

  std::vector<int64_t> lengths() const override {
    throw ArgumentError("group_by_length cannot sort the samples of weighted_sampling, which change in each epoch");
  }

 private:
  Sample draw(int64_t epoch, Rng rng) const {
    // The point is above 0, so that a leading sample of weight 0 is never drawn.
    const int64_t index = std::ranges::lower_bound(sums_, (1 - rng.uniform()) * sums_.back()) - sums_.begin();
    return one_by_one(inner_->fetch({.indices = {&index, 1}, .epoch = epoch, .seed = static_cast<int64_t>(rng())}))
        .at(0);
  }

  std::shared_ptr<const Dataset> inner_;
  std::vector<double> sums_;
  int64_t size_;
};

}  // namespace

std::shared_ptr<Dataset> weighted_sampling(std::shared_ptr<const Dataset> dataset, const at::Tensor& weights,
                                           const WeightedSamplingOptions& options) {
  if (!dataset) {
    throw ArgumentError("weighted_sampling was given a null data set");
  }
  std::vector<double> sums = cumulative_weights(weights, dataset->size());
  const int64_t size = Range::at_least(1).check("num_samples", options.num_samples.value_or(dataset->size()));
  return std::make_shared<WeightedDraws>(std::move(dataset), std::move(sums), size);
}

at::Tensor class_balanced_weights(const at::Tensor& labels) {
  if (!labels.defined() || labels.dim() != 1 || !at::isIntegralType(labels.scalar_type(), /*includeBool=*/true)) {
    throw ArgumentError(fmt::format("class_balanced_weights needs one whole number for each sample, but was given {}",
                                    describe(labels)));
  }
  const at::Tensor values = labels.to(at::kCPU, at::kLong).contiguous();
  const std::span classes(values.const_data_ptr<int64_t>(), static_cast<size_t>(values.numel()));
  std::unordered_map<int64_t, double> counts;
  for (const int64_t label : classes) {
    ++counts[label];
  }
  std::vector<double> weights(classes.size());
  std::ranges::transform(classes, weights.begin(),
                         [&](int64_t label) { return label == kIgnoreIndex ? 0 : 1 / counts[label]; });
  return at::tensor(weights, at::kDouble);
}

}  // namespace stoker
