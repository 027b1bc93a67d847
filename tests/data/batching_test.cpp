#include "support/models.h"

namespace stoker::test {
namespace {

Batch collate(const Collator& collator, const std::vector<Sample>& samples) {
  Rng rng(0);
  return collator(samples, rng);
}

std::vector<Sample> two_sequences() {
  const auto sample = [](const std::vector<int64_t>& ids) {
    return Sample{{"input_ids", at::tensor(ids)}, {"labels", at::tensor(ids)}, {"features", at::ones({5})}};
  };
  return {sample({5, 6, 7}), sample({8})};
}

TEST(PadCollator, PadsLabelsWithTheIgnoreIndexAndAddsAMask) {
  const Batch batch = collate(pad_collator(), two_sequences());
  EXPECT_THAT(to_vector(batch["input_ids"]), ElementsAre(5, 6, 7, 8, 0, 0));
  EXPECT_THAT(to_vector(batch["labels"]), ElementsAre(5, 6, 7, 8, -100, -100));
  EXPECT_THAT(to_vector(batch["attention_mask"]), ElementsAre(1, 1, 1, 1, 0, 0));
}

TEST(PadCollator, PadsOnTheLeftToAMultipleAndLeavesFixedVectorsAlone) {
  const Batch batch = collate(
      pad_collator({.pad_values = {{"input_ids", 9}}, .pad_to_multiple_of = 4, .padding_side = PaddingSide::Left}),
      two_sequences());
  EXPECT_THAT(to_vector(batch["input_ids"]), ElementsAre(9, 5, 6, 7, 9, 9, 9, 8));
  EXPECT_THAT(to_vector(batch["attention_mask"]), ElementsAre(0, 1, 1, 1, 0, 0, 0, 1));
  EXPECT_TRUE(are_close(batch["features"], at::ones({2, 5})));
}

TEST(PadCollator, PadsAnyLabelsButAsksHowForRegressionTargets) {
  const auto samples = [](at::ScalarType dtype) {
    return std::vector<Sample>{{{"shift_labels", at::ones({2}, dtype)}}, {{"shift_labels", at::ones({1}, dtype)}}};
  };
  EXPECT_THAT(to_vector(collate(pad_collator(), samples(at::kLong))["shift_labels"]), ElementsAre(1, 1, 1, -100));
  EXPECT_TRUE(fails<DataError>([&] { collate(pad_collator(), samples(at::kFloat)); }, {"pad_values", "ignore_index"}));
}

TEST(Collators, RefuseSamplesThatDisagree) {
  const auto pad = [](const std::vector<Sample>& samples) { return [samples] { collate(pad_collator(), samples); }; };
  EXPECT_TRUE(fails<DataError>(pad({{{"a", at::ones({1})}}, {{"b", at::ones({1})}}}), {"same fields"}));
  EXPECT_TRUE(
      fails<DataError>(pad({{{"a", at::ones({1, 2})}}, {{"a", at::ones({2, 3})}}}), {"only the first dimension"}));
  EXPECT_TRUE(fails<DataError>(pad({{{"a", at::ones({1}, at::kLong)}}, {{"a", at::ones({2})}}}), {"one dtype"}));
}

at::Tensor doubled(const at::Tensor& tensor) {
  return tensor * 2;
}

TEST(RecursivelyApply, ReachesEveryTensorAndKeepsTheRest) {
  const at::Tensor one = at::ones({1});
  using Inner = std::tuple<Batch, std::optional<at::Tensor>, std::variant<int, at::Tensor>, std::string>;
  const std::map<std::string, std::vector<Inner>> data = {{"key", {Inner({{"x", one}}, one, one, "text")}}};
  const auto [batch, optional, variant, text] = recursively_apply(doubled, data).at("key").at(0);
  EXPECT_TRUE(are_close(batch["x"], one * 2));
  EXPECT_TRUE(are_close(optional.value_or(one), one * 2));
  EXPECT_TRUE(are_close(std::get<at::Tensor>(variant), one * 2));
  EXPECT_EQ(text, "text");
  EXPECT_TRUE(are_close(std::get<Batch>(data.at("key")[0])["x"], at::ones({1}))) << "the original is unchanged";
}

TEST(RecursivelyApply, TakesALeafTestAndAStrictMode) {
  const std::pair data(std::vector{at::ones({1}), at::ones({1}, at::kLong)}, std::string("text"));
  const auto is_float = [](const at::Tensor& tensor) { return tensor.is_floating_point(); };
  const std::vector<at::Tensor> result = recursively_apply(doubled, data, {}, is_float).first;
  EXPECT_THAT(to_vector(at::cat(result)), ElementsAre(2, 1));

  const auto is_text = [](const std::string& /*text*/) { return true; };
  EXPECT_EQ(recursively_apply([](const std::string& text) { return text + "!"; }, data, {}, is_text).second, "text!");
  EXPECT_TRUE(fails<DataError>([&] { recursively_apply(doubled, data, {.strict = true}); }, {"basic_string"}));
  EXPECT_EQ(recursively_apply(doubled, data.first, {.strict = true}).size(), 2U);
}

TEST(SendToDevice, MovesNestedTensorsAndSharesThoseAlreadyThere) {
  const std::vector<Batch> data = {{{"x", at::ones({2})}, {"absent", at::Tensor()}}};
  EXPECT_TRUE(send_to_device(data, at::kMeta)[0]["x"].is_meta());
  EXPECT_TRUE(send_to_device(data, at::kCPU)[0]["x"].is_same(data[0]["x"]));
}

}  // namespace
}  // namespace stoker::test
