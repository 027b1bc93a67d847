#include <set>

#include "support/models.h"

namespace stoker::test {
namespace {

std::shared_ptr<Dataset> counting(int64_t from, int64_t to) {
  return tensor_dataset({{"n", at::arange(from, to)}});
}

std::shared_ptr<Dataset> random_draws(int64_t size) {
  return make_dataset(size,
                      [](int64_t, Rng& rng) { return Sample{{"n", at::scalar_tensor(rng.uniform(), at::kDouble)}}; });
}

at::Tensor read_whole(const std::shared_ptr<Dataset>& dataset, const std::string& field = "n", int64_t batch_size = 3) {
  const std::shared_ptr<DataLoader> loader = make_loader(dataset, {.batch_size = batch_size});
  std::vector<at::Tensor> parts;
  for (const BatchReader next = loader->open(0); const std::optional<Batch> batch = next();) {
    parts.push_back((*batch)[field]);
  }
  return at::cat(parts);
}

at::Tensor indices_as_tensor(const std::vector<int64_t>& indices) {
  return at::tensor(indices);
}

TEST(Subsets, ComposeAndKeepTheOrderThatWasAskedFor) {
  const auto joined = concatenate_datasets({counting(0, 2), counting(0, 0), counting(10, 13)});
  const auto doubled = map_dataset(subset(joined, {4, 0, 2, 1, 4}), [](Sample sample, Rng&) {
    sample.set("n", sample["n"] * 2);
    return sample;
  });
  EXPECT_TRUE(are_close(read_whole(doubled), indices_as_tensor({24, 0, 20, 2, 24})));
  EXPECT_TRUE(fails<ArgumentError>([&] { return subset(joined, {5}); }, {"index 5", "has 5 samples"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { return concatenate_datasets({joined, nullptr}); }, {"null"}));
}

TEST(Subsets, GiveEachStageItsOwnRandomnessWhateverTheBatchSize) {
  const auto draw_as = [](const std::string& name) {
    return [name](Sample sample, Rng& rng) {
      sample.set(name, at::scalar_tensor(rng.uniform(), at::kDouble));
      return sample;
    };
  };
  const auto inner = random_draws(4);
  const auto all = map_dataset(map_dataset(concatenate_datasets({inner, inner}), draw_as("first")), draw_as("second"));
  std::set<double> distinct;
  for (const char* field : {"n", "first", "second"}) {
    const at::Tensor draws = read_whole(all, field);
    EXPECT_TRUE(are_close(draws, read_whole(all, field, 8)));
    distinct.insert(draws.const_data_ptr<double>(), draws.const_data_ptr<double>() + draws.numel());
  }
  EXPECT_EQ(distinct.size(), 24);
  EXPECT_TRUE(are_close(read_whole(subset(inner, {2, 3})), read_whole(inner).slice(0, 2)));
}

TEST(Subsets, PassOnLengthsOnlyIfAllAreKnown) {
  struct Measured : SampleDataset {
    int64_t size() const override { return 2; }
    Sample get(int64_t /*index*/, Rng& /*rng*/) const override { return {}; }
    std::vector<int64_t> lengths() const override { return {7, 9}; }
  };
  const auto measured = std::make_shared<Measured>();
  EXPECT_THAT(concatenate_datasets({subset(measured, {1}), measured})->lengths(), ElementsAre(9, 7, 9));
  EXPECT_THAT(concatenate_datasets({counting(0, 1), measured})->lengths(), IsEmpty());
}

TEST(TrainTestSplit, IsAPartitionThatOnlyItsSeedChanges) {
  const DatasetSplit split = train_test_split(counting(0, 10), {.test_size = 0.3});
  EXPECT_EQ(split.test->size(), 3);
  EXPECT_TRUE(are_close(read_whole(split.test), indices_as_tensor(split.test_indices)));
  EXPECT_TRUE(are_close(at::cat({read_whole(split.train), read_whole(split.test)}).msort(), at::arange(10)));
  EXPECT_EQ(train_test_split(counting(0, 10), {.test_size = 0.3}).test_indices, split.test_indices);
  EXPECT_NE(train_test_split(counting(0, 10), {.test_size = 0.3, .seed = 1}).test_indices, split.test_indices);
  EXPECT_EQ(train_test_split(counting(0, 2), {.test_size = 0.99}).train->size(), 1);
}

TEST(TrainTestSplit, KeepsEachClassesShareOrEachGroupWhole) {
  const at::Tensor keys = at::arange(200).sqrt().to(at::kLong);
  for (int64_t seed = 0; seed < 20; ++seed) {
    const auto held_out = [&](const SplitOptions& options) {
      const DatasetSplit split = train_test_split(counting(0, 200), options);
      return keys.index_select(0, indices_as_tensor(split.test_indices)).bincount({}, 15);
    };
    const at::Tensor stratified = held_out({.seed = seed, .stratify = keys});
    EXPECT_EQ(stratified.sum().item<int64_t>(), 40);
    EXPECT_LT(stratified.sub(keys.bincount() * 0.2).abs().max().item<double>(), 1);
    const at::Tensor grouped = held_out({.seed = seed, .groups = keys});
    EXPECT_TRUE(grouped.eq(0).logical_or(grouped.eq(keys.bincount())).all().item<bool>());
    EXPECT_NEAR(grouped.sum().item<double>(), 40, 13);
  }
  for (const double test_size : {0.01, 0.99}) {
    EXPECT_EQ(train_test_split(counting(0, 8), {.test_size = test_size, .groups = at::arange(8) < 4}).test->size(), 4);
  }
}

TEST(TrainTestSplit, SaysWhatItCannotSplit) {
  const auto splitting = [](const SplitOptions& options) {
    return [=] { return train_test_split(counting(0, 4), options); };
  };
  EXPECT_TRUE(fails<ArgumentError>(splitting({.test_size = 20}), {"test_size"}));
  EXPECT_TRUE(fails<ArgumentError>(splitting({.stratify = at::arange(3)}), {"4 samples", "int64[3]"}));
  EXPECT_TRUE(fails<ArgumentError>(splitting({.stratify = at::arange(4), .groups = at::arange(4)}), {"not both"}));
  EXPECT_TRUE(fails<DataError>(splitting({.groups = at::zeros({4}, at::kInt)}), {"all samples are in one"}));
  EXPECT_TRUE(fails<DataError>([] { return train_test_split(counting(0, 1)); }, {"at least 2"}));
}

}  // namespace
}  // namespace stoker::test
