#include <cmath>

#include "models/tiny_next_item.h"

namespace stoker::test {
namespace {

using models::NextItem;
using models::NextItemConfig;

at::Tensor item_scores(NextItem model, const Batch& batch) {
  return scores_by_item(model->forward(batch));
}

NextItem in_training_without_dropout(NextItemConfig config = tiny_next_item_config()) {
  config.dropout = 0;
  NextItem model = tiny_next_item(config);
  model->train();
  return model;
}

TEST(NextItem, LeaksNothingOfTheHeldOutItemIntoItsScores) {
  NextItem model = tiny_next_item();
  for (const bool exclude_seen : {false, true}) {
    model->set_exclude_seen(exclude_seen);
    const ModelOutput before = model->forward(item_lists({{1, 2, 3}, {4, 5, 6, 7, 8, 9, 10}, {3}}));
    const Batch changed = item_lists({{1, 2, 11}, {4, 5, 6, 7, 8, 9, 0}, {7}});
    changed["price"][0][2].fill_(NAN);
    const ModelOutput after = model->forward(changed);
    EXPECT_TRUE(after.predictions.equal(before.predictions));
    EXPECT_TRUE(after.prediction_ids.equal(before.prediction_ids));
    EXPECT_THAT(to_vector(before.labels), ElementsAre(3, 10, kIgnoreIndex));
    EXPECT_THAT(to_vector(after.labels), ElementsAre(11, 0, kIgnoreIndex));
  }
}

TEST(NextItem, ReadsEverySideFeatureButNoneThatIsATargetOrAnotherItemId) {
  NextItemConfig config = tiny_next_item_config();
  std::vector<Feature> features = config.schema.features();
  features.push_back({.name = "last_item", .cardinality = kTinyItems, .tags = {"item", "id"}});
  features.push_back({.name = "bought", .cardinality = 2, .tags = {"target"}});
  features.push_back({.name = "session", .kind = FeatureKind::Other});
  config.schema = Schema(features);
  const NextItem model = tiny_next_item(config);
  const Batch batch = item_lists({{1, 2, 4}});
  for (const char* name : {"kind", "price", "country", "age"}) {
    const Batch changed = with_field(batch, name, at::zeros_like(batch[name]));
    EXPECT_FALSE(are_close(item_scores(model, changed), item_scores(model, batch), 1e-3)) << name;
  }
}

TEST(NextItem, ScoresAListAlikeWhateverItsPaddingAndNeighbours) {
  const NextItem model = tiny_next_item();
  const at::Tensor alone = item_scores(model, item_lists({{1, 2, 3}}));
  const Batch crowded = item_lists({{4, 5, 6, 7, 8, 9, 10}, {1, 2, 3}, {}}, 9);
  crowded["item"][1].slice(0, 3).fill_(-100);
  crowded["kind"][1].slice(0, 3).fill_(99);
  crowded["price"][1].slice(0, 3).fill_(NAN);
  const at::Tensor together = item_scores(model, crowded);
  EXPECT_TRUE(are_close(together.slice(0, 1, 2), alone, 1e-5));
  EXPECT_TRUE(are_close(together.slice(0, 0, 1), item_scores(model, item_lists({{6, 7, 8, 9, 10}})), 1e-5));
  EXPECT_FALSE(
      are_close(item_scores(model, item_lists({{2, 1, 3, 4}})), item_scores(model, item_lists({{1, 2, 3, 4}})), 1e-3));
}

TEST(NextItem, TrainsEachPlaceOnWhatEvaluationWouldReadThere) {
  const ModelOutput trained = in_training_without_dropout()->forward(item_lists({{1, 2, 3, 4}, {5, 6}, {7}}));
  const ModelOutput prefixes = tiny_next_item()->forward(item_lists({{1, 2}, {1, 2, 3}, {1, 2, 3, 4}, {5, 6}}));
  EXPECT_FALSE(trained.predictions.defined());
  EXPECT_EQ(trained.num_items.value_or(0), 4);
  EXPECT_TRUE(are_close(trained.loss, prefixes.loss, 1e-5));
  EXPECT_TRUE(are_close(prefixes.loss, cross_entropy(scores_by_item(prefixes), prefixes.labels).loss, 1e-5));

  NextItemConfig config = tiny_next_item_config();
  config.label_smoothing = 0.2;
  EXPECT_TRUE(are_close(in_training_without_dropout(config)->forward(item_lists({{1, 2, 3, 4}, {5, 6}})).loss,
                        cross_entropy(scores_by_item(prefixes), prefixes.labels, {.label_smoothing = 0.2}).loss, 1e-5));
}

TEST(NextItem, TakesLabelsFromTheBatch) {
  const Batch whole = item_lists({{1, 2, 3}, {4, 5, 6, 7, 8, 9}});
  const Batch given = with_field(item_lists({{1, 2}, {4, 5, 6, 7, 8}}), "labels", torch::tensor({3, 9}));
  NextItem model = tiny_next_item();
  EXPECT_TRUE(are_close(item_scores(model, given), item_scores(model, whole), 1e-5));
  EXPECT_THAT(to_vector(model->forward(given).labels), ElementsAre(3, 9));

  NextItem training = in_training_without_dropout();
  EXPECT_TRUE(are_close(training->forward(given).loss, training->forward(whole).loss, 1e-5));
  const ModelOutput last_only =
      training->forward(with_field(item_lists({{1, 2}}), "shift_labels", torch::tensor({{-100, 3}})));
  EXPECT_EQ(last_only.num_items.value_or(0), 1);
  EXPECT_TRUE(are_close(last_only.loss, model->forward(item_lists({{1, 2, 3}})).loss, 1e-5));
}

TEST(NextItem, CountsRowsTooShortForALabelAsNothing) {
  for (const Batch& batch : {item_lists({{3}, {}}), item_lists({{}, {}})}) {
    const ModelOutput scored = tiny_next_item()->forward(batch);
    EXPECT_EQ(scored.num_items.value_or(1), 0);
    EXPECT_THAT(to_vector(scored.labels), ElementsAre(kIgnoreIndex, kIgnoreIndex));
    EXPECT_TRUE(scored.prediction_ids.eq(-1).all().item<bool>());
    const ModelOutput trained = in_training_without_dropout()->forward(batch);
    EXPECT_EQ(trained.num_items.value_or(1), 0);
    EXPECT_EQ(trained.loss.item<double>(), 0);
  }
}

TEST(NextItem, RecommendsWhatFollowsTheWholeList) {
  NextItem model = tiny_next_item();
  const ModelOutput held_out = model->forward(item_lists({{1, 2, 3}, {4, 5}}));
  const Batch lists = item_lists({{1, 2}, {4}});
  model->train();
  const fused::TopK best = model->recommend(lists, {.top_k = 3});
  EXPECT_TRUE(model->is_training());
  EXPECT_TRUE(are_close(best.ids, held_out.prediction_ids.slice(1, 0, 3)));
  EXPECT_TRUE(are_close(best.scores, held_out.predictions.slice(1, 0, 3), 1e-5));

  model->set_holds_out_last(false);
  model->set_top_k(3);
  Trainer trainer({.model = from_module(model), .args = quiet_args()});
  const PredictionOutput predicted = trainer.predict(tensor_dataset(lists));
  EXPECT_TRUE(are_close(predicted.prediction_ids, best.ids));
  EXPECT_FALSE(predicted.metrics.contains("test_loss"));
}

TEST(NextItem, LeavesOutSeenItemsAlsoFromBeyondItsContext) {
  NextItem model = tiny_next_item();
  const auto unseen = [&](const Batch& batch) {
    return to_vector(std::get<0>(model->recommend(batch, {.exclude_seen = true}).ids[0].sort()).slice(0, -5));
  };
  const Batch batch = item_lists({{11, 10, 9, 8, 7, 6, 5, 4}}, 10);
  EXPECT_THAT(unseen(batch), ElementsAre(-1, 0, 1, 2, 3));
  EXPECT_THAT(unseen(with_field(batch, "seen_items", torch::tensor({{2, -1}}))), ElementsAre(-1, -1, 0, 1, 3));
  const Batch padded = with_field(batch, "seen_items", torch::tensor({{2, 0}}));
  EXPECT_THAT(unseen(with_field(padded, "seen_items_length", torch::tensor({1}))), ElementsAre(-1, -1, 0, 1, 3));
}

TEST(NextItem, TellsGapsBetweenLargeTimestampsApart) {
  const NextItem model = tiny_next_item();
  const auto at_times = [&](int64_t gap) {
    const at::Tensor times = torch::tensor({{0, 1, 2}}) * gap + 1'700'000'000'000;
    return item_scores(model, with_field(item_lists({{1, 2, 3}}), "price", times));
  };
  EXPECT_FALSE(are_close(at_times(10), at_times(1000), 1e-3));
}

TEST(NextItem, SampledSoftmaxNearsTheFullOne) {
  NextItemConfig config{.d_model = 8, .n_layer = 1, .initializer_range = 0.3};
  config.schema = Schema({{.name = "item", .is_list = true, .cardinality = 5000, .tags = {kItemIdTag}}});
  const Batch batch = item_lists({{1, 2000, 3, 4000}, {4999, 2000}});
  const auto full = in_training_without_dropout(config)->forward(batch).loss.item<double>();
  config.num_negatives = 1000;
  NextItem model = in_training_without_dropout(config);
  const ModelOutput sampled = model->forward(batch);
  EXPECT_NEAR(sampled.loss.item<double>(), full, 0.1);
  EXPECT_EQ(sampled.num_items.value_or(0), 4);
  sampled.loss.backward();
  const at::Tensor is_touched = model->named_parameters()["transformer.items.weight"].grad().ne(0).any(1);
  EXPECT_LE(is_touched.sum().item<int64_t>(), 1005);
}

TEST(NextItem, NamesWhatIsWrongWithABatch) {
  NextItem model = tiny_next_item();
  model->set_exclude_seen(true);
  const Batch good = item_lists({{1, 2, 3}});
  const auto refuses = [&](const char* name, const at::Tensor& field, std::initializer_list<std::string_view> parts) {
    return fails<DataError>([&] { model->forward(with_field(good, name, field)); }, parts);
  };
  EXPECT_TRUE(refuses("item", torch::tensor({{1, 2, 12}}), {"'item'", "12", "0 to 11", "cardinality"}));
  EXPECT_TRUE(refuses("item", torch::tensor({{-1, 2, 3}}), {"'item'", "-1"}));
  EXPECT_TRUE(refuses("item", torch::tensor({{1.0, 2.0, 3.0}}), {"'item'", "whole numbers"}));
  EXPECT_TRUE(refuses("item", torch::tensor({1}), {"'item'", "rows by length"}));
  EXPECT_TRUE(refuses("item_length", torch::tensor({4}), {"'item_length'", "4", "0 to 3"}));
  EXPECT_TRUE(refuses("kind", torch::tensor({{0, 3, 0}}), {"'kind'", "0 to 2"}));
  EXPECT_TRUE(refuses("kind", torch::tensor({{0, 1}}), {"'kind'", "each item"}));
  EXPECT_TRUE(refuses("kind_length", torch::tensor({2}), {"'kind'", "differ in length"}));
  EXPECT_TRUE(refuses("age", torch::ones({1, 3}), {"'age'", "one value"}));
  EXPECT_TRUE(refuses("labels", torch::tensor({40}), {"'labels'", "40"}));
  EXPECT_TRUE(refuses("seen_items", torch::tensor({{40}}), {"'seen_items'", "40"}));
}

TEST(NextItem, NamesWhatIsWrongWithAConfig) {
  const auto refuses = [](const NextItemConfig& config, std::initializer_list<std::string_view> parts) {
    return fails<ArgumentError>([&] { return NextItem(config); }, parts);
  };
  const Feature items{.name = "item", .is_list = true, .cardinality = 3, .tags = {kItemIdTag}};
  EXPECT_TRUE(refuses({}, {"schema", "item_ids"}));
  EXPECT_TRUE(refuses({.item_ids = {"a", "b", "a"}}, {"'a' twice"}));
  EXPECT_TRUE(refuses({.item_ids = {"a"}, .d_model = 9}, {"d_model, 9", "n_head, 2"}));
  EXPECT_TRUE(refuses({.item_ids = {"a"}, .label_smoothing = 0.1, .num_negatives = 5}, {"num_negatives"}));
  EXPECT_TRUE(refuses({.item_ids = {"a"}, .top_k = 0}, {"top_k"}));
  EXPECT_TRUE(refuses({.schema = Schema({items}), .item_ids = {"a"}}, {"1 item_ids", "cardinality of 3"}));
  EXPECT_TRUE(refuses({.schema = Schema({items, {.name = "shop"}})}, {"'shop'", "unknown"}));
  EXPECT_TRUE(refuses({.schema = Schema({{.name = "item", .cardinality = 3, .tags = {kItemIdTag}}})}, {"a list"}));
}

}  // namespace
}  // namespace stoker::test
