#include "support/models.h"
#include "vision/photos.h"

namespace stoker::test {
namespace {

at::Tensor transformed(const vision::Transform& transform, const at::Tensor& pixels, uint64_t seed = 0) {
  Rng rng(seed);
  return transform(vision::Image(pixels), rng).pixels();
}

std::map<std::string, vision::Transform> moving_transforms() {
  return {{"resize", vision::resize({30, 70})},
          {"resize_shorter_side", vision::resize_shorter_side(33)},
          {"center_crop", vision::center_crop({70, 40})},
          {"random_crop", vision::random_crop(50, 8)},
          {"random_resized_crop", vision::random_resized_crop(48, {.min_crop_area = 0.3})},
          {"flips", vision::compose({vision::random_horizontal_flip(), vision::random_vertical_flip()})},
          {"random_rotation", vision::random_rotation(60)}};
}

TEST(Transforms, MoveMasksWithTheirImagesAndIgnoreWhatComesFromOutside) {
  const at::Tensor mask = (at::arange(60).div(20, "floor").unsqueeze(1) * 2) + at::arange(80).div(40, "floor");
  const vision::Image image(((mask + 1) * 40).to(at::kByte).expand({3, 60, 80}), mask);
  for (const auto& [name, transform] : moving_transforms()) {
    for (uint64_t seed = 0; seed < 10; ++seed) {
      Rng rng(seed);
      const vision::Image moved = transform(image, rng);
      const at::Tensor shown = (moved.pixels()[0] / 40.0).round().to(at::kLong) - 1;
      EXPECT_TRUE(shown.eq(-1).equal(moved.mask().eq(kIgnoreIndex))) << name;
      EXPECT_GT(shown.eq(moved.mask().clamp_min(-1)).to(at::kFloat).mean().item<double>(), 0.93) << name << seed;
    }
  }
}

TEST(Transforms, DependOnlyOnTheirRngAndLeaveTheirInputAlone) {
  std::map<std::string, vision::Transform> all = moving_transforms();
  all.insert({{"random color_jitter", vision::color_jitter({0.4, 0.4, 0.4, 0.1})},
              {"random trivial_augment", vision::trivial_augment()},
              {"random_erasing", vision::random_erasing(1)}});
  const at::Tensor pixels = waves(60, 80).permute({1, 2, 0}).contiguous().permute({2, 0, 1});
  for (const auto& [name, transform] : all) {
    int64_t different = 0;
    for (uint64_t seed = 0; seed < 40; ++seed) {
      EXPECT_TRUE(are_close(transformed(transform, pixels, seed), transformed(transform, pixels, seed))) << name;
      different += transformed(transform, pixels, seed).equal(transformed(transform, pixels)) ? 0 : 1;
      EXPECT_GT(transformed(transform, waves(1, 1), seed).numel(), 0) << name;
      EXPECT_EQ(transformed(transform, pixels.slice(0, 0, 1), seed).size(0), 1) << name;
    }
    EXPECT_EQ(different > 20, name.starts_with("random") || name == "flips") << name;
    EXPECT_TRUE(are_close(pixels, waves(60, 80))) << name;
  }
}

TEST(Transforms, NormaliseAndSayWhatIsOutOfOrder) {
  const at::Tensor pixels = waves(9, 7);
  const vision::Preprocessing preprocessing;
  EXPECT_TRUE(are_close(preprocessing.denormalize(transformed(vision::normalize(), pixels)), pixels / 255.0, 1e-6));
  EXPECT_TRUE(are_close(transformed(vision::normalize({0.5}, {0.25}), pixels), ((pixels / 255.0) - 0.5) * 4, 1e-6));
  EXPECT_TRUE(
      fails<DataError>([&] { transformed(vision::compose({vision::normalize(), vision::trivial_augment()}), pixels); },
                       {"trivial_augment", "before normalize"}));
  EXPECT_TRUE(
      are_close(transformed(vision::normalize(), pixels / 255.0), transformed(vision::normalize(), pixels), 1e-6));
  EXPECT_TRUE(fails<ArgumentError>([] { vision::normalize({127.5}, {127.5}); }, {"0 to 1", "127.5"}));
  EXPECT_TRUE(fails<ArgumentError>([] { vision::resize(0); }, {"0 by 0"}));
  EXPECT_TRUE(
      fails<DataError>([] { vision::Image(at::zeros({224, 224, 3}, at::kByte)); }, {"[channels, height, width]"}));
}

/// Each image is filled with its class.
std::vector<Sample> plain_images(bool with_masks) {
  std::vector<Sample> samples;
  for (const int64_t label : {0, 1, 2}) {
    samples.push_back({{"inputs", at::full({3, 16, 20}, label, at::kFloat)},
                       {"labels", with_masks ? at::full({16, 20}, label) : at::scalar_tensor(label, at::kLong)}});
  }
  return samples;
}

TEST(Mixup, MixesTheLabelsAsItMixesThePixels) {
  for (const vision::MixupOptions& options : {vision::MixupOptions{.mixup_alpha = 0}, {.cutmix_alpha = 0}}) {
    std::vector<at::Tensor> own_shares;
    for (uint64_t seed = 0; seed < 400; ++seed) {
      Rng rng(seed);
      const Batch batch = vision::mixup_collator(3, options)(plain_images(false), rng);
      ASSERT_TRUE(are_close(batch["inputs"].mean({1, 2, 3}), batch["labels"].matmul(at::arange(3, at::kFloat)), 1e-5));
      own_shares.push_back(batch["labels"][0][0]);
    }
    if (options.mixup_alpha > 0) {
      EXPECT_NEAR(at::stack(own_shares).var().item<double>(), 1 / (4 * ((2 * options.mixup_alpha) + 1)), 0.015);
    }
    EXPECT_LT(at::stack(own_shares).min().item<double>(), 0.5);
  }
}

TEST(Mixup, PastesMasksAndStaysOutOfEvaluation) {
  Rng rng(3);
  const Batch batch = vision::mixup_collator(3, {.mixup_alpha = 0})(plain_images(true), rng);
  EXPECT_TRUE(are_close(batch["inputs"].select(1, 0).to(at::kLong), batch["labels"]));
  EXPECT_GT(batch["labels"][0].sum().item<int64_t>(), 0);
  EXPECT_TRUE(fails<DataError>([&] { vision::mixup_collator(3)(plain_images(true), rng); }, {"mixup_alpha of 0"}));
  EXPECT_TRUE(fails<DataError>([&] { vision::mixup_collator(2)(plain_images(false), rng); }, {"0 to 1"}));

  const auto data = make_dataset(plain_images(false));
  Trainer trainer({.model = from_module(tiny_resnet()),
                   .args = quiet_args({{"label_smoothing_factor", 0.1}}),
                   .train_dataset = data,
                   .data_collator = vision::mixup_collator(3)});
  trainer.train();
  EXPECT_THAT(to_vector(trainer.predict(data).labels), ElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace stoker::test
