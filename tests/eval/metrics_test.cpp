#include "support/models.h"

namespace stoker::test {
namespace {

/// Scores in two uneven batches, after a batch that a reset must forget.
double score(Metric& metric, const at::Tensor& predictions, const at::Tensor& labels) {
  metric.update({.predictions = predictions.flip(0), .labels = labels}, {});
  metric.reset();
  metric.update({.predictions = predictions.slice(0, 0, 1), .labels = labels.slice(0, 0, 1)}, {});
  metric.update({.predictions = predictions.slice(0, 1), .labels = labels.slice(0, 1)}, {});
  return metric.compute().begin()->second;
}

TEST(Accuracy, TakesScoresIndicesOrOneLogitALabel) {
  const at::Tensor labels = at::tensor({0, 1, 1, -100, 0});
  const at::Tensor guesses = at::tensor({0, 1, 0, 1, 0}).to(at::kLong);
  EXPECT_EQ(score(*accuracy(), guesses, labels), 0.75);
  EXPECT_EQ(score(*accuracy(), at::one_hot(guesses, 3).to(at::kFloat), labels), 0.75);
  EXPECT_EQ(score(*accuracy({.threshold = 0}), guesses.unsqueeze(1) - 0.5, labels), 0.75);
  EXPECT_EQ(score(*accuracy(), at::one_hot(guesses, 3) + 1.0, at::one_hot(labels.clamp_min(0).to(at::kLong), 3)), 0.6);
  EXPECT_TRUE(fails<ModelError>([&] { score(*accuracy(), guesses * 0.8, labels); }, {"set its threshold"}));
  EXPECT_EQ(score(*accuracy({.threshold = 0.5}), (guesses * 0.8) + 0.1, labels), 0.75);
  EXPECT_TRUE(std::isnan(accuracy()->compute().at("accuracy")));
  EXPECT_TRUE(fails<ModelError>([] { score(*accuracy({.threshold = 0}), at::rand({2}), at::tensor({2, 3})); },
                                {"not all 0 or 1"}));
  EXPECT_TRUE(fails<ModelError>([] { accuracy()->update({.predictions = at::ones({2})}, {}); }, {"label_names"}));
}

TEST(F1, AveragesInEachWay) {
  // Class 0 has an F1 of 2/3, class 1 of 1/2, and class 2 of 0.
  const at::Tensor labels = at::tensor({0, 0, 0, 1, 1, 2, -100});
  const at::Tensor guesses = at::tensor({0, 0, 1, 1, 2, 0, 1});
  EXPECT_DOUBLE_EQ(score(*f1(), guesses, labels), ((2.0 / 3) + 0.5) / 3);
  EXPECT_DOUBLE_EQ(score(*f1({.average = Average::Micro}), guesses, labels), 0.5);
  EXPECT_DOUBLE_EQ(score(*f1({.average = Average::Weighted}), guesses, labels), (2 + 1) / 6.0);
  EXPECT_DOUBLE_EQ(score(*f1({.average = Average::Binary}), guesses, labels), 0.5);
}

TEST(F1, TakesEachOfSeveralLabelsAsAClass) {
  const at::Tensor labels = at::tensor({1, 0, 1, 1, 0, 0}).view({3, 2});
  const at::Tensor logits = at::tensor({1.0, 1.0, 1.0, -1.0, -1.0, -1.0}).view({3, 2});
  EXPECT_DOUBLE_EQ(score(*f1({.classes = {.threshold = 0}}), logits, labels), 0.5);
  EXPECT_DOUBLE_EQ(score(*f1({.average = Average::Micro, .classes = {.threshold = 0}}), logits, labels), 2.0 / 3);
}

TEST(ClassScores, AreReportedForEachNamedClassThatOccurs) {
  const ModelOutput output{.predictions = at::tensor({0, 0, 1, 1, 2, 0, 1}),
                           .labels = at::tensor({0, 0, 0, 1, 1, 1, -100})};
  const std::shared_ptr<Metric> metric = recall({.class_names = {"cat", "dog", "fox", "owl"}});
  metric->update(output, {});
  EXPECT_EQ(metric->compute(),
            (Metrics{{"recall", 1.0 / 3}, {"recall_cat", 2.0 / 3}, {"recall_dog", 1.0 / 3}, {"recall_fox", 0}}));
  EXPECT_EQ(metric->greater_is_better("recall_owl"), true);
  EXPECT_DOUBLE_EQ(score(*precision({.average = Average::Binary}), output.predictions, output.labels), 0.5);
  EXPECT_DOUBLE_EQ(score(*iou(), output.predictions, output.labels), (0.5 + 0.25) / 3);

  const std::shared_ptr<ConfusionMatrix> matrix = confusion_matrix(3);
  matrix->update(output, {});
  EXPECT_TRUE(are_close(matrix->counts(), at::tensor({2, 1, 0, 1, 1, 1, 0, 0, 0}).view({3, 3}).to(at::kLong)));
  EXPECT_TRUE(fails<ModelError>([&] { confusion_matrix(2)->update(output, {}); }, {"0 to 1", "prediction 2"}));
}

TEST(TopKAccuracy, CountsLabelsAmongTheBestScores) {
  const at::Tensor scores = at::tensor({3.0, 2.0, 1.0}).expand({4, 3});
  EXPECT_DOUBLE_EQ(score(*top_k_accuracy(2), scores, at::tensor({0, 1, 2, -100})), 2.0 / 3);
  EXPECT_EQ(score(*top_k_accuracy(5), scores, at::tensor({0, 1, 2, 2})), 1);
}

TEST(CurveMetrics, CountTiesAsHalfAndLeaveOutWhatIsUndefined) {
  const at::Tensor scores = at::tensor({0.1, 0.4, 0.4, 0.8, 9.0});
  const at::Tensor labels = at::tensor({0, 0, 1, 1, -100});
  EXPECT_DOUBLE_EQ(score(*roc_auc(), scores, labels), 0.875);
  EXPECT_DOUBLE_EQ(score(*roc_auc(), at::stack({-scores, scores}, 1), labels), 0.875);
  EXPECT_DOUBLE_EQ(score(*roc_auc(), at::stack({scores, scores}, 1), at::stack({labels, labels * 0}, 1)), 0.875);
  EXPECT_DOUBLE_EQ(score(*average_precision(), scores, labels), (1 + (2.0 / 3)) / 2);
  EXPECT_TRUE(std::isnan(score(*roc_auc(), scores, labels * 0)));
  EXPECT_TRUE(std::isnan(score(*roc_auc(), scores * NAN, labels)));
  EXPECT_TRUE(fails<ModelError>([&] { score(*roc_auc(), scores, labels + 1); }, {"not all 0 or 1"}));
}

TEST(RegressionMetrics, StayExactForTargetsFarFromZero) {
  const at::Tensor targets = at::tensor({0.0, 1.0, 2.0, 5.0}, at::kDouble) + 1e9;
  const at::Tensor predictions = targets + at::tensor({1.0, -1.0, 1.0, 2.0}, at::kDouble);
  EXPECT_DOUBLE_EQ(score(*mae(), predictions, targets), 1.25);
  EXPECT_DOUBLE_EQ(score(*rmse(), predictions, targets), std::sqrt(1.75));
  EXPECT_NEAR(score(*r2(), predictions, targets), 0.5, 1e-6);
  EXPECT_NEAR(score(*r2({.ignore_index = 1e9 + 5}), predictions, targets), -0.5, 1e-6);
  EXPECT_EQ(score(*r2(), at::ones({3}), at::ones({3})), 1);
}

TEST(Mse, IsTheMeanOverAllElements) {
  EXPECT_DOUBLE_EQ(score(*mse(), at::tensor({3.0, 1.0, 1.0}).unsqueeze(1), at::tensor({0, 1, 1})), 3);
  EXPECT_DOUBLE_EQ(score(*mse({.ignore_index = -1}), at::tensor({3.0, 1.0}), at::tensor({1, -1})), 4);
}

TEST(Perplexity, WeighsBatchesByTheirItems) {
  const auto metric = perplexity();
  metric->update({.loss = at::scalar_tensor(4), .num_items = 1}, {});
  metric->update({.loss = at::scalar_tensor(0), .num_items = 3}, {});
  EXPECT_DOUBLE_EQ(metric->compute().at("perplexity"), std::exp(1));
  EXPECT_EQ(metric->greater_is_better("perplexity"), false);
}

}  // namespace
}  // namespace stoker::test
