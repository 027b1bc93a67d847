#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

std::shared_ptr<Dataset> indices_with_noise(int64_t size) {
  return make_dataset(size, [](int64_t index, Rng& rng) {
    return Sample{{"index", at::scalar_tensor(index, at::kLong)},
                  {"noise", at::scalar_tensor(rng.uniform(), at::kDouble)}};
  });
}

at::Tensor drawn_field(const std::shared_ptr<Dataset>& dataset, const std::string& field, int64_t epoch,
                       const LoaderOptions& options) {
  const auto loader = make_loader(dataset, options);
  const BatchReader next = loader->open(epoch);
  std::vector<at::Tensor> parts;
  while (const std::optional<Batch> batch = next()) {
    parts.push_back((*batch)[field]);
  }
  return at::cat(parts);
}

TEST(WeightedSampling, DrawsInProportionAndAnewInEachEpoch) {
  const auto draws = weighted_sampling(indices_with_noise(4), at::tensor({0.0, 1.0, 3.0, 0.0}), {.num_samples = 4000});
  const at::Tensor first = drawn_field(draws, "index", 0, {.batch_size = 500});
  EXPECT_TRUE(are_close(first.bincount({}, 4).to(at::kFloat), at::tensor({0.0F, 1000.0F, 3000.0F, 0.0F}), 90));
  EXPECT_FALSE(first.eq(0).logical_or(first.eq(3)).any().item<bool>());
  EXPECT_FALSE(first.equal(drawn_field(draws, "index", 1, {.batch_size = 500})));

  const at::Tensor noise = drawn_field(draws, "noise", 0, {.batch_size = 500});
  EXPECT_EQ(std::get<0>(at::_unique(noise)).numel(), 4000);
  EXPECT_TRUE(noise.equal(drawn_field(draws, "noise", 0, {.batch_size = 7, .num_workers = 2})));
}

TEST(WeightedSampling, BalancesClasses) {
  EXPECT_TRUE(are_close(class_balanced_weights(at::tensor({7, 7, 2, -100, 7, 7})),
                        at::tensor({0.25, 0.25, 1.0, 0.0, 0.25, 0.25})));
  EXPECT_TRUE(fails<ArgumentError>([] { class_balanced_weights(at::ones({3})); }, {"whole number", "float32[3]"}));
}

TEST(WeightedSampling, RefusesWeightsThatCannotBeDrawnFrom) {
  const auto with = [](const at::Tensor& weights) {
    return [=] { weighted_sampling(indices_with_noise(2), weights); };
  };
  EXPECT_TRUE(fails<ArgumentError>(with(at::ones({3})), {"2 samples", "[3]"}));
  EXPECT_TRUE(fails<ArgumentError>(with(at::tensor({1.0, -1.0})), {"sample 1", "-1"}));
  EXPECT_TRUE(fails<ArgumentError>(with(at::full({2}, NAN)), {"sample 0"}));
  EXPECT_TRUE(fails<ArgumentError>(with(at::zeros({2})), {"sum"}));
  EXPECT_TRUE(fails<ArgumentError>(
      [] { make_loader(weighted_sampling(indices_with_noise(2), at::ones({2})), {.group_by_length = true}); },
      {"group_by_length"}));
}

TEST(WeightedSampling, GivesTwoRanksAndAResumedRunTheDrawsOfOneProcess) {
  if (!is_rank_of(2)) {
    return;
  }
  const auto train = [](const std::string& folder, int64_t stop, const JsonObject& changes) {
    TrainerConfig config{.model = std::make_shared<LineModel>(), .args = sgd_args(changes)};
    config.args.update({{"output_dir", folder}, {"num_train_epochs", 3}, {"train_sampling_strategy", "random"}});
    config.train_dataset =
        weighted_sampling(line_dataset({1, 10, 100, 1000}), at::tensor({4, 3, 2, 1}), {.num_samples = 8});
    config.callbacks = {interrupt_at(stop)};
    Trainer(config).train(
        {.resume_from_checkpoint = folder.empty() ? std::nullopt : std::optional<std::string>("auto")});
    return dynamic_cast<LineModel&>(*config.model).w();
  };
  const double alone = train("", -1, {{"ddp_enabled", false}, {"per_device_train_batch_size", 2}});
  train("broken", 5, {});
  EXPECT_DOUBLE_EQ(train("broken", -1, {}), alone);
}

}  // namespace
}  // namespace stoker::test
