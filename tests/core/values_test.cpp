#include <nlohmann/json.hpp>

#include "support/models.h"

namespace stoker::test {
namespace {

TEST(TensorDict, KeepsItsOrderAndFindsNamesAtAnySize) {
  TensorDict dict;
  for (int64_t i = 40; i > 0; --i) {
    dict.set(std::to_string(i), at::tensor(i));
  }
  dict.set("7", at::tensor(int64_t{-7}));
  dict.erase("39");
  EXPECT_EQ(dict.size(), 39U);
  EXPECT_EQ(dict.names()[1], "38");
  EXPECT_EQ(dict["7"].item<int64_t>(), -7);
  EXPECT_EQ(dict["1"].item<int64_t>(), 1);
  EXPECT_FALSE(dict.find("39").defined());
}

TEST(Metrics, AMissingNameSuggestsTheNearest) {
  Metrics metrics{{"eval_accuracy", 0.5}, {"eval_loss", 2}};
  metrics.at("eval_loss") = 3;
  EXPECT_EQ(std::as_const(metrics).at("eval_loss"), 3);
  EXPECT_TRUE(fails<ArgumentError>([&] { metrics.at("accuracy"); }, {"'accuracy'", "did you mean 'eval_accuracy'"}));
  EXPECT_TRUE(fails<ArgumentError>([] { Metrics().at("loss"); }, {"'loss'", "there are none"}));
  EXPECT_EQ(metrics.size(), 2U);
}

TEST(TensorDict, AMissingNameListsWhatIsThere) {
  const Batch batch{{"inputs", at::zeros({2, 3})}};
  EXPECT_TRUE(fails<DataError>([&] { return batch["input"]; }, {"'input'", "inputs: float32[2, 3]"}));
}

TEST(JsonObject, KeepsNumbersThatJsonLacks) {
  const JsonObject read = JsonObject::parse(JsonObject{{"a", std::nan("")}, {"b", -HUGE_VAL}, {"c", 0.1}}.dump());
  EXPECT_TRUE(std::isnan(read.get<double>("a")));
  EXPECT_EQ(read.get<double>("b"), -INFINITY);
  EXPECT_EQ(read.get<double>("c"), 0.1);
}

TEST(JsonObject, RefusesDeepNestingWithoutCrashing) {
  EXPECT_TRUE(fails<ArgumentError>([] { JsonObject::parse(std::string(1'000'000, '[')); }, {"nested"}));
}

TEST(Spec, IsANameOrAnObject) {
  EXPECT_EQ(Spec("sgd").name, "sgd");
  EXPECT_EQ(Spec(R"( {"name_": "sgd", "momentum": 0.9})"), Spec("sgd", {{"momentum", 0.9}}));
}

TEST(Registry, BuildsNestedSpecsAndRefusesUnreadOptions) {
  Registry<int64_t> registry("number", {{"one", [](OptionReader& /*options*/) { return 1; }}});
  registry.add("times", [&](OptionReader& options) {
    return options.require<int64_t>("factor") * registry.create(options.find_spec("of").value_or("one"));
  });
  EXPECT_EQ(registry.create(R"({"name_": "times", "factor": 3, "of": {"name_": "times", "factor": 2}})"), 6);
  EXPECT_TRUE(fails<ArgumentError>([&] { registry.create("times"); }, {"needs the option 'factor'"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { registry.create({"one", {{"x", 1}}}); }, {"takes no options", "'x'"}));
  EXPECT_TRUE(
      fails<ArgumentError>([&] { registry.create({"times", {{"factor", 1}, {"off", "one"}}}); }, {"mean 'of'"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { registry.add("one", {}); }, {"already registered"}));
}

TEST(TrainerState, IsValidJsonEvenWithANaN) {
  const TrainerState state{.global_step = 3, .log_history = {{{"step", 3}, {"eval_loss", NAN}}}};
  const auto json = nlohmann::json::parse(state.to_json_text());
  EXPECT_EQ(json["log_history"][0].dump(), R"({"eval_loss":"NaN","step":3})");
  EXPECT_TRUE(json["best_metric"].is_null());
}

TEST(StateDict, LoadsIntoAnExpandedBuffer) {
  const auto net = std::make_shared<torch::nn::Module>();
  const at::Tensor mask = net->register_buffer("mask", at::zeros({1, 2}).expand({3, 2}));
  load_state_dict(*from_module(net), {{"mask", at::ones({3, 2})}});
  EXPECT_TRUE(are_close(mask, at::ones({3, 2})));
}

TEST(StateDict, WeightsThatDoNotFitAreListedAndChangeNothing) {
  const auto model = from_module(small_net());
  const TensorDict before = copy_state_dict(*model);
  TensorDict given = copy_state_dict(*model);
  given.set("0.weight", at::ones({16, 4}));
  given.set("4.weight", at::ones({2, 16}));
  given.erase("1.running_mean");
  given.set("extra", at::ones({1}));
  EXPECT_TRUE(fails<ModelError>([&] { load_state_dict(*model, given); },
                                {"4.weight is float32[2, 16]", "missing: 1.running_mean", "unexpected: extra"}));
  EXPECT_TRUE(are_close(state_dict(*model), before));

  given.erase("4.weight");
  const LoadReport report = load_state_dict(*model, given, {.strict = false});
  EXPECT_THAT(report.missing, ElementsAre("4.weight", "1.running_mean"));
  EXPECT_THAT(report.unexpected, ElementsAre("extra"));
  EXPECT_TRUE(are_close(state_dict(*model)["0.weight"], at::ones({16, 4})));
}

}  // namespace
}  // namespace stoker::test
