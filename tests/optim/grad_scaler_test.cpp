#include "support/testing.h"

namespace stoker::test {
namespace {

TEST(GradScaler, FollowsLibTorchsOwnScaleKernel) {
  const GradScalerOptions options{.init_scale = 1e37, .growth_factor = 3, .backoff_factor = 0.3, .growth_interval = 2};
  GradScaler scaler(options);
  at::Tensor scale = at::full({1}, options.init_scale);
  at::Tensor tracker = at::zeros({1}, at::kInt);
  Rng rng(1);
  for (int step = 0; step < 200; ++step) {
    const bool overflows = step > 20 && rng.uniform() < 0.3;  // The first steps reach float32's limit.
    if (overflows) {
      scaler.report_overflow();
    }
    scaler.update();
    at::_amp_update_scale_(scale, tracker, at::full({1}, overflows ? 1.0 : 0.0), 3, 0.3, 2);
    ASSERT_EQ(scaler.get_scale(), scale.item<double>()) << step;
    ASSERT_EQ(scaler.growth_tracker(), tracker.item<int64_t>()) << step;
  }
}

TEST(GradScaler, WorksAloneWithALibTorchOptimizer) {
  const at::Tensor weight = at::zeros({1, 1}).requires_grad_();
  torch::optim::SGD optimizer({weight}, 1);
  GradScaler scaler;
  std::vector<bool> stepped;
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    at::Tensor loss;
    {
      const AutocastScope autocast(at::kCPU, at::kHalf);
      loss = at::mm(at::ones({1, 1}), weight);
    }
    scaler.scale(loss).backward();
    stepped.push_back(scaler.step(optimizer));
    scaler.update();
  }
  EXPECT_THAT(stepped, ElementsAre(false, true, true));  // 65536 is just beyond float16.
  EXPECT_EQ(scaler.get_scale(), 32768);
  EXPECT_EQ(weight.item<double>(), -2);
}

TEST(GradScaler, UnscalesOnceAndSkipsOnlyTheOptimizerThatOverflowed) {
  const at::Tensor good = at::zeros({}).requires_grad_();
  const at::Tensor bad = at::zeros({}).requires_grad_();
  const std::shared_ptr<Optimizer> first = sgd({{.parameters = {good}}}, {.learning_rate = 1});
  const std::shared_ptr<Optimizer> second = sgd({{.parameters = {bad}}}, {.learning_rate = 1});
  GradScaler scaler({.init_scale = 8});
  scaler.scale((good * 3) + (bad * 1e38)).backward();
  EXPECT_TRUE(scaler.unscale(*first));
  EXPECT_EQ(good.grad().item<double>(), 3);
  EXPECT_TRUE(fails<ArgumentError>([&] { scaler.unscale(*first); }, {"unscaled already"}));
  EXPECT_TRUE(scaler.step(*first));
  EXPECT_FALSE(scaler.step(*second));
  EXPECT_TRUE(fails<ArgumentError>([&] { scaler.step(*first); }, {"stepped already", "update"}));
  scaler.update();
  EXPECT_EQ(good.item<double>(), -3);
  EXPECT_EQ(bad.item<double>(), 0);
  EXPECT_EQ(scaler.get_scale(), 4);
  EXPECT_TRUE(fails<ArgumentError>([] { GradScaler({.backoff_factor = 1}); }, {"backoff_factor"}));
}

}  // namespace
}  // namespace stoker::test
