#include <atomic>
#include <thread>

#include "support/models.h"

namespace stoker::test {
namespace {

using Batches = std::vector<std::vector<int64_t>>;

Batches read_epoch(DataLoader& loader, int64_t epoch = 0, const std::string& field = "id") {
  Batches batches;
  const BatchReader next = loader.open(epoch);
  while (const std::optional<Batch> batch = next()) {
    batches.push_back(to_vector((*batch)[field]));
  }
  EXPECT_FALSE(next().has_value());
  return batches;
}

std::vector<int64_t> joined(const Batches& batches) {
  std::vector<int64_t> all;
  for (const auto& batch : batches) {
    all.insert(all.end(), batch.begin(), batch.end());
  }
  return all;
}

bool is_permutation(const std::vector<int64_t>& order, int64_t size) {
  return std::ranges::is_permutation(order, to_vector(at::arange(size)));
}

std::shared_ptr<Dataset> ids(int64_t size) {
  return tensor_dataset({{"id", at::arange(size)}});
}

std::shared_ptr<Stream> id_stream(int64_t size, int64_t fails_at = -1) {
  return make_stream([=](const StreamPass& /*pass*/) -> SampleReader {
    return [=, next = int64_t{0}]() mutable -> std::optional<Sample> {
      if (next == fails_at) {
        throw std::runtime_error("the socket closed");
      }
      return next < size ? std::optional(Sample{{"id", at::tensor(next++)}}) : std::nullopt;
    };
  });
}

TEST(Loader, TheOrderDependsOnTheSeedAndTheEpochAlone) {
  const auto order = [](int64_t batch_size, int64_t seed, int64_t epoch) {
    return joined(read_epoch(*make_loader(ids(50), {.batch_size = batch_size, .shuffle = true, .seed = seed}), epoch));
  };
  EXPECT_TRUE(is_permutation(order(7, 1, 0), 50));
  EXPECT_EQ(order(7, 1, 3), order(16, 1, 3));
  EXPECT_NE(order(7, 1, 0), order(7, 1, 1));
  EXPECT_NE(order(7, 1, 0), order(7, 2, 0));
  EXPECT_NE(order(7, 1, 2), order(7, 2, 1));
}

TEST(Loader, DropsTheShortLastBatchOnlyWhenAsked) {
  EXPECT_EQ(read_epoch(*make_loader(ids(5), {.batch_size = 2})), Batches({{0, 1}, {2, 3}, {4}}));
  const LoaderOptions dropping{.batch_size = 2, .drop_last = true};
  EXPECT_EQ(read_epoch(*make_loader(ids(5), dropping)), Batches({{0, 1}, {2, 3}}));
  EXPECT_EQ(read_epoch(*make_loader(id_stream(5), dropping)), Batches({{0, 1}, {2, 3}}));
  EXPECT_EQ(make_loader(ids(5), dropping)->num_batches(), 2);
}

TEST(Loader, WorkersDoNotChangeTheResult) {
  const auto noisy = make_dataset(40, [](int64_t index, Rng& rng) {
    std::this_thread::sleep_for(std::chrono::microseconds(rng.below(300)));
    return Sample{{"id", at::tensor((index * 1000) + rng.below(1000))}};
  });
  const Collator noisy_collator = [](const std::vector<Sample>& samples, Rng& rng) {
    return Batch{{"id", (stack_samples(samples)["id"] * 1000) + rng.below(1000)}};
  };
  const auto read = [&](int64_t workers) {
    LoaderOptions options{.batch_size = 3, .collator = noisy_collator, .num_workers = workers};
    const Batches streamed = read_epoch(*make_loader(shuffled(id_stream(40), 8), options), 1);
    options.shuffle = true;
    return std::pair(read_epoch(*make_loader(noisy, options), 1), streamed);
  };
  EXPECT_EQ(read(1), read(0));
  EXPECT_EQ(read(5), read(0));
}

TEST(Loader, ASamplesRandomnessChangesWithTheEpochButNotTheBatchSize) {
  const auto random =
      make_dataset(9, [](int64_t /*index*/, Rng& rng) { return Sample{{"id", at::tensor(rng.below(1e9))}}; });
  const auto draws = [&](int64_t size, int64_t epoch) {
    return joined(read_epoch(*make_loader(random, {.batch_size = size}), epoch));
  };
  EXPECT_EQ(draws(2, 0), draws(5, 0));
  EXPECT_NE(draws(2, 0), draws(2, 1));
}

TEST(Loader, WorkersRunAheadABoundedWayAndStopWithTheReader) {
  std::atomic<int64_t> reads = 0;
  const auto counted = make_dataset(1000, [&](int64_t index, Rng& /*rng*/) {
    ++reads;
    return Sample{{"id", at::tensor(index)}};
  });
  const auto loader = make_loader(counted, {.batch_size = 1, .num_workers = 2, .prefetch_factor = 3});
  {
    const BatchReader next = loader->open(0);
    ASSERT_TRUE(next().has_value());
    while (reads < 7) {
      std::this_thread::yield();
    }
  }
  EXPECT_EQ(reads, 7);
}

TEST(Loader, ErrorsNameTheSamples) {
  struct Broken : Dataset {
    int64_t size() const override { return 4; }
    Samples fetch(const FetchRequest& /*request*/) const override { throw std::out_of_range("no such row"); }
  };
  for (const int64_t workers : {0, 2}) {
    const LoaderOptions options{.batch_size = 2, .num_workers = workers};
    EXPECT_TRUE(fails<DataError>([&] { read_epoch(*make_loader(std::make_shared<Broken>(), options)); },
                                 {"samples [0, 1]", "no such row"}));
    EXPECT_TRUE(fails<DataError>([&] { read_epoch(*make_loader(id_stream(9, 5), options)); },
                                 {"sample 5 of the stream", "the socket closed"}));
    const auto ragged = make_dataset({{{"id", at::ones({1})}}, {{"id", at::ones({2})}}});
    EXPECT_TRUE(
        fails<DataError>([&] { read_epoch(*make_loader(ragged, options)); }, {"[0, 1]", "'id'", "pad_collator"}));
  }
  EXPECT_TRUE(
      fails<DataError>([] { tensor_dataset({{"a", at::ones({2})}, {"b", at::ones({3})}}); }, {"b: float32[3]"}));
}

TEST(Loader, GroupingByLengthSavesPaddingAndKeepsEverySample) {
  const auto sequences = make_dataset(403, [](int64_t index, Rng& /*rng*/) {
    return Sample{{"id", at::scalar_tensor(index, at::kLong)}, {"input_ids", at::ones({1 + (index * 7 % 50)})}};
  });
  const auto loader = [&](bool grouped) {
    return make_loader(sequences, {.shuffle = true, .group_by_length = grouped, .collator = pad_collator()});
  };
  const size_t plain = joined(read_epoch(*loader(false), 0, "input_ids")).size();
  const Batches grouped = read_epoch(*loader(true), 0, "input_ids");
  EXPECT_LT(joined(grouped).size(), plain * 2 / 3);
  EXPECT_EQ(grouped.front().size(), 8U * 50) << "the longest batch comes first";
  EXPECT_TRUE(is_permutation(joined(read_epoch(*loader(true))), 403));
  EXPECT_EQ(read_epoch(*loader(true), 1), read_epoch(*loader(true), 1));
  EXPECT_NE(read_epoch(*loader(true), 1), read_epoch(*loader(true), 2));
}

TEST(Loader, GroupingUsesALengthField) {
  const auto data = tensor_dataset({{"id", at::arange(4)}, {"length", at::tensor({1, 9, 2, 8})}});
  EXPECT_EQ(read_epoch(*make_loader(data, {.batch_size = 2, .group_by_length = true})), Batches({{1, 3}, {2, 0}}));
}

TEST(Stream, AShuffleBufferMixesWithinItsReach) {
  const auto loader = make_loader(shuffled(id_stream(100), 10), {.batch_size = 7});
  EXPECT_FALSE(loader->num_batches().has_value());
  const std::vector<int64_t> order = joined(read_epoch(*loader));
  EXPECT_TRUE(is_permutation(order, 100));
  EXPECT_FALSE(std::ranges::is_sorted(order));
  for (int64_t position = 0; const int64_t id : order) {
    EXPECT_LT(id, position++ + 10);
  }
  EXPECT_EQ(joined(read_epoch(*loader)), order);
  EXPECT_NE(joined(read_epoch(*loader, 1)), order);
}

TEST(NumExamples, CountsAnyLoaderOfKnownLength) {
  EXPECT_EQ(num_examples(*make_loader(ids(5), {.batch_size = 2})), 5);
  EXPECT_EQ(num_examples(*make_loader(ids(5), {.batch_size = 2, .drop_last = true})), 4);
  EXPECT_EQ(num_examples(*batch_loader({line_batch({1, 2, 3}), line_batch({4})})), 4);
  EXPECT_TRUE(fails<DataError>([] { num_examples(*make_loader(id_stream(5))); }, {"known length"}));
}

struct Squares : torch::data::datasets::Dataset<Squares> {
  torch::data::Example<> get(size_t index) override {
    const at::Tensor value = at::scalar_tensor(static_cast<int64_t>(index), at::kLong);
    return {value, value * value};
  }
  std::optional<size_t> size() const override { return 5; }
};

TEST(TorchData, DataSetsWorkWithAndWithoutTransforms) {
  const Batches squares = {{0, 1}, {4, 9}, {16}};
  const LoaderOptions options{.batch_size = 2, .num_workers = 2};
  EXPECT_EQ(read_epoch(*make_loader(torch_dataset(Squares()), options), 0, "labels"), squares);
  const auto stacked = torch_dataset(Squares().map(torch::data::transforms::Stack<>()), {.target = "y"});
  EXPECT_EQ(read_epoch(*make_loader(stacked, options), 0, "y"), squares);
  const auto unlabelled = torch_dataset(torch::data::datasets::TensorDataset(at::arange(3)));
  EXPECT_EQ(read_epoch(*make_loader(unlabelled, options), 0, "inputs"), Batches({{0, 1}, {2}}));
}

TEST(TorchData, AnEndlessLoaderGoesOnFromEpochToEpoch) {
  struct Counter : torch::data::datasets::StatefulDataset<Counter, at::Tensor, size_t> {
    std::optional<at::Tensor> get_batch(size_t /*size*/) override { return at::tensor(next++); }
    std::optional<size_t> size() const override { return std::nullopt; }
    void reset() override {}
    void save(torch::serialize::OutputArchive& /*archive*/) const override {}
    void load(torch::serialize::InputArchive& /*archive*/) override {}
    int64_t next = 0;
  };
  const auto loader = torch_loader(torch::data::make_data_loader(Counter(), 1), {.num_batches = 2});
  EXPECT_EQ(num_examples(*loader), 2);
  EXPECT_THAT(to_vector(loader->open(1)().value_or(Batch())["inputs"]), ElementsAre(2));
}

TEST(TorchData, ALoaderCanBeLeftPartWayAndOpenedAgain) {
  const auto loader = torch_loader(torch::data::make_data_loader<torch::data::samplers::SequentialSampler>(
                                       Squares(), torch::data::DataLoaderOptions(2).workers(2)),
                                   {.num_batches = 3});
  EXPECT_TRUE(loader->open(0)().has_value());
  EXPECT_EQ(read_epoch(*loader, 1, "labels"), Batches({{0, 1}, {4, 9}, {16}}));
  EXPECT_EQ(num_examples(*loader), 5);
}

}  // namespace
}  // namespace stoker::test
