#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/data/subsets.h>

#include "core/messages/range.h"
#include "data/draws.h"

namespace stoker {
namespace {

using Members = std::vector<size_t>;

/// Returns the samples that have each key, with the keys in random order.
std::vector<Members> members_by_key(const at::Tensor& keys, std::string_view option, int64_t size, Rng& rng) {
  if (keys.numel() != size || !at::isIntegralType(keys.scalar_type(), /*includeBool=*/true)) {
    throw ArgumentError(
        fmt::format("train_test_split's {} needs one whole number for each of the {} samples, but is {}", option, size,
                    describe(keys)));
  }
  const at::Tensor values = keys.to(at::kCPU, at::kLong).contiguous();
  std::map<int64_t, Members> by_key;
  for (size_t sample = 0; std::cmp_less(sample, size); ++sample) {
    by_key[values.const_data_ptr<int64_t>()[sample]].push_back(sample);
  }
  std::vector<Members> all;
  all.reserve(by_key.size());
  for (auto& [key, members] : by_key) {
    all.push_back(std::move(members));
  }
  rng.shuffle(all);
  return all;
}

/// Lines the classes up, each shuffled, and takes samples at even intervals. So each class gives its share.
std::vector<bool> choose_within_classes(std::vector<Members> classes, int64_t size, int64_t wanted, Rng& rng) {
  std::vector<bool> is_test(static_cast<size_t>(size));
  int64_t owed = size / 2;
  for (Members& members : classes) {
    rng.shuffle(members);
    for (const size_t sample : members) {
      owed += wanted;
      is_test[sample] = owed >= size;
      owed %= size;
    }
  }
  return is_test;
}

/// Takes each group that brings the count nearer to `wanted`.
std::vector<bool> choose_whole_groups(const std::vector<Members>& groups, int64_t size, int64_t wanted) {
  if (groups.size() < 2) {
    throw DataError("train_test_split cannot keep the groups whole, since all samples are in one");
  }
  std::vector<bool> is_test(static_cast<size_t>(size));
  int64_t count = 0;
  const auto take = [&](const Members& members) {
    std::ranges::for_each(members, [&](size_t sample) { is_test[sample] = true; });
    count += std::ssize(members);
  };
  for (const Members& members : groups) {
    if (std::ssize(members) < std::min(2 * (wanted - count), size - count)) {
      take(members);
    }
  }
  if (count == 0) {
    take(*std::ranges::min_element(groups, {}, [](const Members& members) { return members.size(); }));
  }
  return is_test;
}

std::vector<bool> choose_test_samples(int64_t size, const SplitOptions& options) {
  const int64_t wanted = std::clamp<int64_t>(std::llround(options.test_size * static_cast<double>(size)), 1, size - 1);
  Rng rng = epoch_rng(options.seed, 0, Draw::Split);
  if (options.groups.defined()) {
    return choose_whole_groups(members_by_key(options.groups, "groups", size, rng), size, wanted);
  }
  if (options.stratify.defined()) {
    return choose_within_classes(members_by_key(options.stratify, "stratify", size, rng), size, wanted, rng);
  }
  std::vector<Members> one_class(1, Members(static_cast<size_t>(size)));
  std::iota(one_class.front().begin(), one_class.front().end(), size_t{0});
  return choose_within_classes(std::move(one_class), size, wanted, rng);
}

}  // namespace

DatasetSplit train_test_split(const std::shared_ptr<const Dataset>& dataset, const SplitOptions& options) {
  Range{.low = 0, .high = 1, .excludes_low = true, .excludes_high = true}.check("test_size", options.test_size);
  if (options.stratify.defined() && options.groups.defined()) {
    throw ArgumentError("train_test_split takes stratify or groups, but not both");
  }
  const int64_t size = dataset ? dataset->size() : 0;
  if (size < 2) {
    throw DataError(fmt::format("train_test_split needs at least 2 samples, but was given {}", size));
  }
  DatasetSplit split;
  for (int64_t index = 0; const bool is_test : choose_test_samples(size, options)) {
    (is_test ? split.test_indices : split.train_indices).push_back(index++);
  }
  split.train = subset(dataset, split.train_indices);
  split.test = subset(dataset, split.test_indices);
  return split;
}

}  // namespace stoker
