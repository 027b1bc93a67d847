#include "support/models.h"

namespace stoker::test {
namespace {

/// Ranks the items by "item_scores", and tells "click" and "price" besides.
TrainerConfig shop_config(const JsonObject& changes = {}) {
  const auto forward = [](const Batch& batch) {
    return ModelOutput{.predictions = batch["item_scores"],
                       .extras = {{"click_scores", batch["click_scores"]}, {"price", batch["price"] + 2}},
                       .loss_terms = {{"item", at::ones({})}, {"click", at::full({}, 2.0)}}};
  };
  TrainingArguments args = quiet_args(changes);
  args.label_names = {"item", "click"};
  args.per_device_eval_batch_size = 3;
  return {.model = from_module(torch::nn::Identity(), forward),
          .args = args,
          .eval_dataset = tensor_dataset({{"item_scores", at::arange(6, at::kFloat).repeat({4, 1})},
                                          {"item", at::tensor({5, 4, 0, 0})},
                                          {"click_scores", at::tensor({0.0, 1.0}).repeat({4, 1})},
                                          {"click", at::tensor({1, 1, 1, 0})},
                                          {"price", at::ones({4})}}),
          .metrics = {for_task("item", {recall_at({2}), mrr_at({2})}),
                      for_task("click", {accuracy(), perplexity()}, {.predictions = "click_scores", .labels = "click"}),
                      for_task("cost", {for_task("net", {mse()})}, {.predictions = "price", .labels = "click"})}};
}

TEST(Tasks, EachIsScoredOnItsOwnTensorsAndReportedUnderThePrefix) {
  TrainerConfig config = shop_config();
  config.compute_metrics = [](const EvalPrediction& all) {
    return flatten_metrics(
        {{"", {{"rows", 4}}}, {"click", {{"rate", all.other_labels["click"].sum().item<double>() / 4}}}});
  };
  const Metrics figures = Trainer(config).evaluate();
  EXPECT_EQ(figures.at("eval_item_recall_at_2"), 0.5);
  EXPECT_EQ(figures.at("eval_item_mrr_at_2"), 0.375);
  EXPECT_EQ(figures.at("eval_click_accuracy"), 0.75);
  EXPECT_DOUBLE_EQ(figures.at("eval_click_perplexity"), std::exp(2));
  EXPECT_EQ(figures.at("eval_cost_net_mse"), 5.25);
  EXPECT_EQ(figures.at("eval_click_rate"), 0.75);
  EXPECT_EQ(figures.at("eval_rows"), 4);
  EXPECT_EQ(config.metrics[2]->greater_is_better("cost_net_mse"), false);
  EXPECT_EQ(config.metrics[0]->greater_is_better("item_mrr_at_2"), true);
  EXPECT_EQ(config.metrics[0]->greater_is_better("mrr_at_2"), std::nullopt);
}

TEST(Tasks, PredictTopKCutsOnlyTheRanking) {
  const TrainerConfig config = shop_config({{"predict_top_k", 1}});
  const PredictionOutput output = Trainer(config).predict(config.eval_dataset);
  EXPECT_TRUE(are_close(output.prediction_ids, at::full({4, 1}, 5)));
  EXPECT_THAT(output.extras["click_scores"].sizes(), ElementsAre(4, 2));
  EXPECT_EQ(output.metrics.at("test_item_recall_at_2"), 0.5) << "the metrics see every score";
}

TEST(Tasks, MistakesAreNamed) {
  EXPECT_TRUE(fails<ModelError>([] { Trainer(shop_config()).evaluate({}, {.ignore_keys = {"price"}}); },
                                {"task 'cost'", "'price'", "ignore_keys"}));
  EXPECT_TRUE(fails<ArgumentError>([] { for_task("", {mse()}); }, {"name"}));
  EXPECT_TRUE(fails<ArgumentError>([] { for_task("a", {nullptr}); }, {"null"}));
  EXPECT_TRUE(fails<ArgumentError>([] { flatten_metrics({{"a", {{"b_c", 1}}}, {"a_b", {{"c", 2}}}}); }, {"a_b_c"}));
  TrainerConfig config = shop_config();
  const auto shared = accuracy();
  config.metrics = {for_task("a", {shared}), for_task("b", {shared})};
  EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(config).evaluate(); }, {"twice"}));
}

}  // namespace
}  // namespace stoker::test
