#include "eval/best_items.h"
#include "eval/metric_set.h"
#include "support/testing.h"

namespace stoker::test {
namespace {

std::vector<std::shared_ptr<Metric>> all_ranking_metrics(const std::vector<int64_t>& cutoffs) {
  return {recall_at(cutoffs), precision_at(cutoffs), ndcg_at(cutoffs), map_at(cutoffs), mrr_at(cutoffs)};
}

Metrics ranked(const ModelOutput& output, const std::vector<int64_t>& cutoffs) {
  MetricSet metrics(all_ranking_metrics(cutoffs));
  metrics.update(output, {});
  return metrics.compute();
}

/// Item 0 is the best in every row, and item 1 the next.
at::Tensor falling_scores(int64_t rows, int64_t items) {
  return at::arange(items, at::kFloat).neg().repeat({rows, 1});
}

at::Tensor id_matrix(const std::vector<int64_t>& ids, int64_t rows) {
  return at::tensor(ids).view({rows, -1});
}

TEST(Ranking, TargetsRankedFirstThirdAndTwentieth) {
  const Metrics figures = ranked({.predictions = falling_scores(3, 50), .labels = at::tensor({0, 2, 19})}, {20, 10});
  EXPECT_DOUBLE_EQ(figures.at("recall_at_10"), 2.0 / 3);
  EXPECT_DOUBLE_EQ(figures.at("ndcg_at_10"), 0.5);
  EXPECT_DOUBLE_EQ(figures.at("precision_at_10"), 0.2 / 3);
  EXPECT_DOUBLE_EQ(figures.at("mrr_at_10"), 4.0 / 9);
  EXPECT_DOUBLE_EQ(figures.at("map_at_10"), 4.0 / 9);
  EXPECT_DOUBLE_EQ(figures.at("recall_at_20"), 1);
  EXPECT_EQ(figures.size(), 10U);
}

TEST(Ranking, SeveralLabelsCountOnceEachAndPaddingNotAtAll) {
  const at::Tensor labels = id_matrix({3, -100, 1, 9, 1, -100, -100, -100, -100, -100}, 2);
  const Metrics figures = ranked({.predictions = falling_scores(2, 10), .labels = labels}, {2, 4});
  EXPECT_DOUBLE_EQ(figures.at("recall_at_4"), 2.0 / 3);
  EXPECT_DOUBLE_EQ(figures.at("precision_at_4"), 0.5);
  EXPECT_DOUBLE_EQ(figures.at("mrr_at_4"), 0.5);
  EXPECT_DOUBLE_EQ(figures.at("map_at_4"), (0.5 + 0.5) / 3);
  EXPECT_DOUBLE_EQ(figures.at("map_at_2"), 0.5 / 2);
  const double second = 1 / std::log2(3);
  EXPECT_DOUBLE_EQ(figures.at("ndcg_at_4"), (second + (1 / std::log2(5))) / (1 + second + 0.5));
  EXPECT_DOUBLE_EQ(figures.at("ndcg_at_2"), second / (1 + second));
}

TEST(Ranking, EveryFormOfOneRankingGivesTheSameFigures) {
  set_seed(1);
  const at::Tensor scores = at::randn({4, 6, 30});
  const at::Tensor labels = at::randint(30, {4, 6}, at::kLong);
  labels.slice(1, 0, 2).fill_(kIgnoreIndex);
  const Metrics expected = ranked(
      {.predictions = scores.slice(1, 2).flatten(0, 1), .labels = labels.slice(1, 2).flatten().to(at::kInt)}, {1, 8});
  ASSERT_GT(expected.at("recall_at_8"), 0);
  const auto [best, ids] = scores.topk(8);
  EXPECT_EQ(ranked({.predictions = scores, .labels = labels}, {1, 8}), expected);
  EXPECT_EQ(ranked({.predictions = scores, .labels = labels.unsqueeze(2)}, {1, 8}), expected);
  EXPECT_EQ(ranked({.predictions = best, .labels = labels, .prediction_ids = ids}, {1, 8}), expected);
  EXPECT_EQ(ranked({.labels = labels, .prediction_ids = ids}, {1, 8}), expected);
  for (const std::shared_ptr<Metric>& alone : all_ranking_metrics({1, 8})) {
    for (int64_t row = 0; row < 4; ++row) {
      alone->update({.predictions = scores[row], .labels = labels[row]}, {});
    }
    for (const auto& [name, value] : alone->compute()) {
      EXPECT_EQ(value, expected.at(name)) << name;
      EXPECT_EQ(alone->greater_is_better(name), true);
    }
    EXPECT_EQ(alone->greater_is_better("loss"), std::nullopt);
  }
}

TEST(Ranking, AModelThatCannotTellItemsApartScoresNothing) {
  const at::Tensor labels = at::arange(5);
  for (const float score : {0.0F, NAN, -INFINITY, INFINITY}) {
    for (const ModelOutput& output : {ModelOutput{.predictions = at::full({5, 40}, score), .labels = labels},
                                      ModelOutput{.predictions = at::full({5, 10}, score),
                                                  .labels = labels,
                                                  .prediction_ids = at::arange(10).repeat({5, 1})}}) {
      for (const auto& [name, value] : ranked(output, {10})) {
        EXPECT_EQ(value, 0) << name << " at a score of " << score;
      }
    }
  }
}

TEST(Ranking, ALabelComesAfterOtherItemsOfItsScoreButNotAfterOtherLabels) {
  set_seed(2);
  const at::Tensor scores = at::randint(12, {60, 40}, at::kFloat);
  const at::Tensor labels = at::rand({60, 40}).argsort().slice(1, 0, 4);
  const at::Tensor untied = scores.scatter(1, labels, scores.gather(1, labels) - (at::arange(1, 5) / 8));
  EXPECT_EQ(ranked({.predictions = scores.to(at::kBFloat16), .labels = labels}, {1, 3, 7}),
            ranked({.predictions = untied, .labels = labels}, {1, 3, 7}));
  const at::Tensor perfect = at::zeros({60, 40}).scatter(1, labels, 1);
  EXPECT_EQ(ranked({.predictions = perfect, .labels = labels}, {2}).at("ndcg_at_2"), 1);
}

TEST(Ranking, ACutoffMayExceedTheCatalogueButNotTheModelsOwnList) {
  const at::Tensor labels = at::tensor({0, 2});
  EXPECT_EQ(ranked({.predictions = falling_scores(2, 3), .labels = labels}, {10}).at("recall_at_10"), 1);
  const ModelOutput own{.predictions = at::tensor({1.0, 1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0}).view({2, 4}),
                        .labels = labels,
                        .prediction_ids = id_matrix({0, 1, -1, -1, -1, -1, -1, -1}, 2)};
  EXPECT_EQ(ranked(own, {4}).at("mrr_at_4"), 0.25);
  EXPECT_TRUE(fails<ArgumentError>([&] { ranked(own, {2, 5}); }, {"recall_at_5", "best 5", "only its best 4"}));
}

TEST(Ranking, AccuracyReadsAModelsOwnBestItem) {
  const auto metric = accuracy();
  metric->update(
      {.predictions = falling_scores(2, 2), .labels = at::tensor({7, 0}), .prediction_ids = id_matrix({7, 3, 5, 0}, 2)},
      {});
  EXPECT_EQ(metric->compute().at("accuracy"), 0.5);
}

TEST(Ranking, BadInputIsNamed) {
  const auto with_labels = [](const at::Tensor& labels) {
    return [labels] { ranked({.predictions = falling_scores(2, 3), .labels = labels}, {2}); };
  };
  EXPECT_TRUE(fails<DataError>(with_labels(at::tensor({0, 3})), {"label 3", "0 to 2"}));
  EXPECT_TRUE(fails<DataError>(with_labels(at::tensor({0, -1})), {"label -1", "-100"}));
  EXPECT_TRUE(fails<DataError>(with_labels(id_matrix({0, 1, 0, 1, 0, 0}, 2)), {"0 or 1", "item ids"}));
  EXPECT_TRUE(fails<ModelError>(with_labels(at::tensor({0, 1, 2})), {"float32[2, 3]", "[3]"}));
  EXPECT_TRUE(fails<ModelError>(with_labels(at::ones({2})), {"item id", "float32[2]"}));
  EXPECT_TRUE(fails<ModelError>(with_labels({}), {"label_names"}));
  EXPECT_TRUE(fails<ArgumentError>([] { recall_at({}); }, {"recall_at", "cutoff"}));
  EXPECT_TRUE(fails<ArgumentError>([] { ndcg_at({10, 0}); }, {"ndcg_at", "0"}));
  EXPECT_TRUE(std::isnan(
      ranked({.predictions = falling_scores(1, 3), .labels = at::tensor({kIgnoreIndex})}, {2}).at("recall_at_2")));
}

TEST(Ranking, TheSearchByBlocksFindsWhatTopkDoes) {
  set_seed(3);
  for (const int64_t items : {5120, 5200}) {
    const at::Tensor scores = at::randn({2, 3, items});
    scores[0][0][items - 1].fill_(9);
    scores[0][1].slice(0, 128, 133).add_(20);
    const BestItems best = best_of_scores(scores, 5);
    EXPECT_TRUE(are_close(best.scores, std::get<0>(scores.topk(5))));
    EXPECT_TRUE(are_close(best.ids, std::get<1>(scores.topk(5))));
  }
}

}  // namespace
}  // namespace stoker::test
