#include "support/models.h"

namespace stoker::test {
namespace {

namespace functional = torch::nn::functional;

double count_of(const LossValue& value) {
  return value.num_items.value_or(-1);
}

TEST(CrossEntropy, IsPyTorchsMeanWithItsCount) {
  const at::Tensor logits = at::randn({2, 3, 4});
  const at::Tensor labels = at::tensor({0, 3, -100, 1, -100, 3}).view({2, 3});
  const auto expected = [&](const functional::CrossEntropyFuncOptions& options) {
    return functional::cross_entropy(logits.flatten(0, 1), labels.flatten().to(at::kLong), options);
  };
  const LossValue plain = Loss("cross_entropy")(logits, labels);
  EXPECT_TRUE(are_close(plain.loss, expected({}), 1e-6));
  EXPECT_EQ(count_of(plain), 4);
  EXPECT_TRUE(are_close(Loss("nll")(logits.log_softmax(-1), labels).loss, plain.loss, 1e-6));
  EXPECT_TRUE(are_close(cross_entropy(logits.transpose(1, 2), labels, {.class_dim = 1}).loss, plain.loss, 1e-6));

  const LossValue weighted =
      Loss(R"({"name_": "cross_entropy", "weight": [1, 2, 3, 4], "label_smoothing": 0.1})")(logits, labels);
  const auto options = functional::CrossEntropyFuncOptions().weight(at::arange(1.0, 5.0)).label_smoothing(0.1);
  EXPECT_TRUE(are_close(weighted.loss, expected(options), 1e-6));
  EXPECT_EQ(count_of(weighted), 1 + 4 + 2 + 4);
}

TEST(CrossEntropy, IsZeroWithNoValidLabelAndTakesProbabilities) {
  const at::Tensor logits = at::randn({2, 4});
  const LossValue none = cross_entropy(logits, at::full({2}, -100));
  EXPECT_EQ(none.loss.item<double>(), 0);
  EXPECT_EQ(count_of(none), 0);
  const at::Tensor labels = at::arange(2);
  EXPECT_TRUE(are_close(cross_entropy(logits, at::one_hot(labels, 4).to(at::kFloat)).loss,
                        cross_entropy(logits, labels.unsqueeze(1)).loss, 1e-6));
}

TEST(Losses, NeverBroadcastInSilence) {
  const at::Tensor values = at::arange(3.0);
  const LossValue column = Loss("mse")(values.unsqueeze(1), values + 2);
  EXPECT_EQ(column.loss.item<double>(), 4);
  EXPECT_EQ(count_of(column), 3);
  EXPECT_TRUE(fails<ModelError>([&] { Loss("mse")(at::ones({3, 3}), values); }, {"'mse'", "[3, 3]", "float32[3]"}));
  EXPECT_TRUE(fails<ModelError>([&] { cross_entropy(at::ones({3, 5}), values); }, {"whole-number"}));
  EXPECT_TRUE(
      fails<ModelError>([] { cross_entropy(at::ones({2, 5, 3}), at::ones({2, 3}, at::kLong)); }, {"class_dim"}));
}

TEST(Losses, LeaveOutPaddedElements) {
  const at::Tensor labels = at::tensor({1, -100});
  const LossValue binary = Loss("binary_cross_entropy_with_logits")(at::zeros({2}), labels);
  EXPECT_NEAR(binary.loss.item<double>(), std::log(2), 1e-6);
  EXPECT_EQ(count_of(binary), 1);
  EXPECT_EQ(Loss("l1", {{"ignore_index", -100}})(at::zeros({2}), labels).loss.item<double>(), 1);
  EXPECT_EQ(Loss("l1")(at::zeros({2}), labels).loss.item<double>(), 50.5) << "any number may be a regression target";
}

TEST(Losses, FocalWeighsDownWhatIsAlreadyRight) {
  const at::Tensor logits = at::tensor({0.75, 0.25, 0.0, 0.5, 0.25, 0.25}).log().view({2, 3}).requires_grad_();
  const at::Tensor labels = at::tensor({0, 1});
  const LossValue focal = Loss("focal")(logits, labels);
  EXPECT_NEAR(focal.loss.item<double>(), -((std::log(0.75) / 16) + (std::log(0.25) * 9 / 16)) / 2, 1e-6);
  focal.loss.backward();
  EXPECT_TRUE(logits.grad().isfinite().all().item<bool>());
  EXPECT_TRUE(are_close(Loss("focal", {{"gamma", 0}})(logits, labels).loss, cross_entropy(logits, labels).loss, 1e-6));

  const at::Tensor odds = at::tensor({3.0, 3.0, 9.0}).log();
  const Loss binary("binary_focal_with_logits", {{"alpha", 0.25}});
  EXPECT_NEAR(binary(odds, at::tensor({1, 0, -100})).loss.item<double>(),
              -((0.25 * std::log(0.75) / 16) + (0.75 * std::log(0.25) * 9 / 16)) / 2, 1e-6);
}

TEST(Losses, DiceScoresEachSampleAndClassAlone) {
  const Loss loss("dice", {{"class_dim", 1}, {"ignore_index", 255}});
  // Every pixel gets a half for each class. Of the three that count, two are of class 1.
  const at::Tensor mask = at::tensor({1, 1, 0, 255}).view({1, 2, 2}).to(at::kByte);
  const double foreground = 1 - ((2 + 1) / (1.5 + 2 + 1));
  const double background = 1 - ((1 + 1) / (1.5 + 1 + 1));
  EXPECT_NEAR(loss(at::zeros({1, 2, 2, 2}), mask).loss.item<double>(), (foreground + background) / 2, 1e-6);
  EXPECT_NEAR(loss(at::zeros({1, 1, 2, 2}), mask).loss.item<double>(), foreground, 1e-6);

  const at::Tensor logits = at::arange(24.0).sin().view({2, 3, 2, 2});
  const at::Tensor masks = at::arange(8).remainder(3).view({2, 2, 2});
  const auto of_row = [&](int64_t row) { return loss(logits.narrow(0, row, 1), masks.narrow(0, row, 1)).loss; };
  EXPECT_TRUE(are_close(loss(logits, masks).loss, (of_row(0) + of_row(1)) / 2, 1e-6));
  EXPECT_TRUE(fails<ModelError>([&] { return loss(logits, masks + 1); }, {"the label 3", "0 to 2"}));
}

TEST(Losses, GiveTheirTextbookValues) {
  const at::Tensor zero = at::zeros({1});
  const auto value = [](const Loss& loss, const at::Tensor& predictions, int64_t label) {
    return loss(predictions, at::tensor(label)).loss.item<double>();
  };
  EXPECT_EQ(value("l1", zero, 3), 3);
  EXPECT_EQ(value({"huber", {{"delta", 2}}}, zero, 3), 4);
  EXPECT_NEAR(value("binary_cross_entropy", zero + 0.25, 1), std::log(4), 1e-6);
  EXPECT_TRUE(std::isnan(value("binary_cross_entropy", zero + NAN, 1)));
  EXPECT_NEAR(value({"binary_cross_entropy_with_logits", {{"pos_weight", std::vector{3.0}}}}, zero, 1), std::log(8),
              1e-6);
  EXPECT_TRUE(fails<ArgumentError>([] { const Loss loss("crossentropy"); }, {"did you mean 'cross_entropy'"}));
}

}  // namespace
}  // namespace stoker::test
