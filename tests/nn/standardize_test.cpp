#include "support/models.h"

namespace stoker::test {
namespace {

/// The features' scales are far apart, one is constant, and the target is in the thousands.
TensorDict house_prices() {
  set_seed(1);
  const at::Tensor unit = at::randn({600, 3}) * at::tensor({1.0F, 1.0F, 0.0F});
  return {{"inputs", (unit * at::tensor({1e-3F, 500.0F, 1.0F})) + at::tensor({0.01F, 20'000.0F, 7.0F})},
          {"labels", (unit.matmul(at::tensor({300.0F, -200.0F, 0.0F})) + 5000).unsqueeze(1)}};
}

std::shared_ptr<Model> price_model() {
  set_seed(2);
  return supervised(torch::nn::Linear(3, 1), "mse");
}

TrainerConfig price_config(const std::string& folder) {
  const auto data = tensor_dataset(house_prices());
  return {.model = standardized(price_model(), *data, {.target = "labels"}),
          .args = quiet_args({{"output_dir", folder}, {"learning_rate", 0.05}, {"num_train_epochs", 3}}),
          .train_dataset = data,
          .eval_dataset = data,
          .metrics = {rmse()}};
}

TEST(Standardize, MeasuresEachFeatureWhetherSamplesComeStackedOrNot) {
  const at::Tensor images = (at::randn({300, 2, 3, 4}, at::kDouble) * 1e-3) + 1e6;
  const auto one_by_one =
      make_dataset(300, [&](int64_t index, Rng& /*rng*/) { return Sample{{"inputs", images[index]}}; });
  for (const auto& data : {tensor_dataset({{"inputs", images}}), one_by_one}) {
    const TensorDict buffers = standardized(price_model(), *data, {.feature_dim = 1})->named_buffers();
    EXPECT_TRUE(are_close(buffers["standardizer.input.inputs.mean"], images.mean({0, 2, 3}).view({2, 1, 1}), 1e-8));
    EXPECT_TRUE(are_close(buffers["standardizer.input.inputs.std"],
                          images.std({0, 2, 3}, /*unbiased=*/false).view({2, 1, 1}), 1e-9));
  }
}

TEST(Standardize, TrainsInUnitScaleReportsInTheTargetsAndIsSavedWithTheModel) {
  const TempFolder folder;
  Trainer trainer(price_config(folder.path()));
  trainer.train();
  const PredictionOutput output = trainer.predict(trainer.config().eval_dataset);
  const TensorDict data = house_prices();
  EXPECT_TRUE(are_close(output.labels, data["labels"]));
  EXPECT_TRUE(are_close(output.predictions, data["labels"], 5));
  EXPECT_NEAR(output.metrics.at("test_rmse"),
              (output.predictions - data["labels"]).square().mean().sqrt().item<double>(), 1e-3);
  EXPECT_EQ(unwrap_model(trainer.model()).name(), "torch::nn::LinearImpl");

  const auto loaded = load_standardized(price_model(), folder / "model.safetensors");
  EXPECT_TRUE(are_close(loaded->forward({{"inputs", data["inputs"]}}).predictions, output.predictions, 1e-3));
  EXPECT_TRUE(
      fails<ModelError>([&] { load_weights(*price_model(), folder / "model.safetensors"); }, {"standardizer."}));
  EXPECT_TRUE(fails<DataError>([&] { loaded->forward({{"inputs", at::ones({5, 1})}}); }, {"[5, 1]", "3 features"}));
}

TEST(Standardize, ResumesExactly) {
  const TempFolder folder;
  Trainer whole(price_config(""));
  whole.train();
  Trainer first(price_config(folder.path()));
  first.add_callback(interrupt_at(20));
  first.train();
  Trainer resumed(price_config(folder.path()));
  resumed.train({.resume_from_checkpoint = "auto"});
  EXPECT_TRUE(are_close(state_dict(resumed.model()), state_dict(whole.model())));
}

TEST(Standardize, SaysWhatItCannotMeasure) {
  const auto fit = [](const TensorDict& data, const StandardizeOptions& options) {
    return [=] { standardized(price_model(), *tensor_dataset(data), options); };
  };
  EXPECT_TRUE(fails<DataError>(fit({{"inputs", at::full({2, 3}, NAN)}}, {}), {"'inputs' has a NaN"}));
  EXPECT_TRUE(fails<Error>(fit(house_prices(), {.target = "price"}), {"price", "labels"}));
  EXPECT_TRUE(fails<ArgumentError>(fit(house_prices(), {.feature_dim = 2}), {"feature_dim is 2"}));
  const TempFolder folder;
  save_weights(*price_model(), folder / "plain.safetensors");
  EXPECT_TRUE(
      fails<ModelError>([&] { load_standardized(price_model(), folder / "plain.safetensors"); }, {"load_weights"}));
}

}  // namespace
}  // namespace stoker::test
