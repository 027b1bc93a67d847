#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

using Patterns = std::vector<std::string>;

/// Returns the names of the parameters and buffers that a run changes.
Patterns changed_by(const TrainerConfig& config) {
  const TensorDict before = copy_state_dict(*config.model);
  Trainer(config).train();
  Patterns changed;
  for (const auto& [name, tensor] : state_dict(*config.model)) {
    if (!tensor.equal(before[name])) {
      changed.push_back(name);
    }
  }
  return changed;
}

std::string last_layer() {
  return std::to_string(small_net()->size() - 1);
}

TEST(FreezeArgument, KeepsWeightsAndBatchNormStatisticsAndIsUndoneAfterTheRun) {
  for (const JsonObject& freezing :
       {JsonObject{{"freeze", Patterns{"0", "1"}}}, JsonObject{{"freeze_except", last_layer()}},
        JsonObject{{"freeze", "*"}, {"freeze_except", last_layer() + ".*"}}}) {
    TrainerConfig config = saving_config("", freezing);
    config.eval_dataset = config.train_dataset;
    config.args.eval_strategy = IntervalStrategy::Epoch;
    config.callbacks = {
        at_event("substep_end", [](const CallbackContext& context) { context.model.set_training(false); })};
    EXPECT_THAT(changed_by(config), ElementsAre(last_layer() + ".weight", last_layer() + ".bias")) << freezing.dump();
    EXPECT_TRUE(std::ranges::all_of(config.model->named_parameters().tensors(), &at::Tensor::requires_grad));
    EXPECT_THAT(config.model->modes(), ::testing::Each(true));
  }
}

TEST(FreezeArgument, LeavesAHalfFrozenNormTrainingAndTheOptimizerWithoutTheFrozen) {
  const TrainerConfig config = saving_config("", {{"freeze", "1.weight"}});
  EXPECT_THAT(changed_by(config),
              ::testing::AllOf(::testing::Contains("1.running_mean"), Not(::testing::Contains("1.weight"))));
  Trainer trainer(config);
  trainer.train();
  EXPECT_EQ(trainer.optimizer().parameters().size(), config.model->named_parameters().size() - 1);
}

TEST(FreezeArgument, CanHoldOnlyTheStatistics) {
  const TrainerConfig config = saving_config("", {{"freeze", "running_mean"}});
  EXPECT_EQ(changed_by(config), config.model->named_parameters().names());
}

TEST(FreezeArgument, LeavesTheUsersOwnFreezingAlone) {
  const TrainerConfig config = saving_config("", {{"freeze_except", last_layer()}, {"unfreeze_after_steps", 1}});
  unwrap_model(*config.model).children()[1]->eval();
  config.model->named_parameters()["1.weight"].set_requires_grad(false);
  EXPECT_THAT(changed_by(config),
              ElementsAre("0.weight", "0.bias", "1.bias", last_layer() + ".weight", last_layer() + ".bias"));
}

void expect_to_unfreeze_in_time(const std::string& folder) {
  for (const auto& [name, value] : {std::pair("unfreeze_after_steps", 3), {"unfreeze_after_epochs", 1}}) {
    const auto config_in = [&, name = name, value = value](const std::string& output) {
      TrainerConfig config =
          saving_config(output, {{"freeze_except", last_layer()}, {name, value}, {"layerwise_lr_decay", 0.5}});
      config.train_dataset = tensor_dataset(small_data(24 * get_world_size()));
      return config;
    };
    Trainer whole(config_in(""));
    std::vector<int64_t> batches_counted;
    whole.add_callback(at_event("step_end", [&](const CallbackContext& context) {
      batches_counted.push_back(context.model.named_buffers()["1.num_batches_tracked"].item<int64_t>());
      EXPECT_EQ(context.model.named_parameters()["0.weight"].requires_grad(), context.state.global_step > 3);
    }));
    whole.train();
    EXPECT_THAT(batches_counted, ElementsAre(0, 0, 0, 2, 4, 6, 8, 10, 12));
    EXPECT_TRUE(is_same_on_all_ranks(state_dict(whole.model())));
    for (const int64_t step : {2, 3, 4}) {
      const std::string output = fmt::format("{}/{}-{}", folder, name, step);
      Trainer first(config_in(output));
      first.add_callback(interrupt_at(step));
      first.train();
      Trainer resumed(config_in(output));
      resumed.train({.resume_from_checkpoint = "auto"});
      EXPECT_TRUE(are_close(state_dict(resumed.model()), state_dict(whole.model()))) << name << " from " << step;
    }
  }
}

TEST(FreezeArgument, EndsAtAStepOrAnEpochAndResumesExactly) {
  expect_to_unfreeze_in_time(TempFolder().path());
}

TEST(FreezeArgument, EndsOnEveryRank) {
  if (is_rank_of(2)) {
    expect_to_unfreeze_in_time(".");
  }
}

TEST(FreezeArgument, IsUndoneWithADryRun) {
  for (const int64_t step : {0, 5}) {
    Trainer trainer(saving_config("", {{"freeze", "0"}, {"unfreeze_after_steps", step}}));
    dry_run(trainer);
    EXPECT_TRUE(trainer.model().named_parameters()["0.weight"].requires_grad());
  }
}

TEST(FreezeArgument, SaysWhatIsWrong) {
  const auto train = [](const JsonObject& changes) { return [=] { Trainer(saving_config("", changes)).train(); }; };
  EXPECT_TRUE(fails<ArgumentError>(train({{"freeze", "wieght"}}), {"'wieght' matches no parameter", "'weight'"}));
  EXPECT_TRUE(fails<ArgumentError>(train({{"freeze", "*"}}), {"no parameter to train"}));
  EXPECT_TRUE(fails<ArgumentError>(train({{"unfreeze_after_steps", 1}, {"unfreeze_after_epochs", 1}}), {"choose one"}));

  const TempFolder folder;
  Trainer first(saving_config(folder.path(), {{"freeze", "0"}}));
  first.add_callback(interrupt_at(2));
  first.train();
  Trainer other(saving_config(folder.path(), {{"allow_inexact_resume", true}}));
  EXPECT_TRUE(fails<ArgumentError>([&] { other.train({.resume_from_checkpoint = "auto"}); }, {"freeze was [\"0\"]"}));
  Trainer thawing(
      saving_config(folder.path(), {{"freeze", "0"}, {"unfreeze_after_steps", 4}, {"allow_inexact_resume", true}}));
  thawing.train({.resume_from_checkpoint = "auto"});
  EXPECT_FALSE(state_dict(thawing.model())["0.weight"].equal(state_dict(first.model())["0.weight"]));
}

/// Each parameter's gradient is 1, so one step of SGD moves it by its learning rate.
class SumOfNamed final : public Model {
 public:
  explicit SumOfNamed(const Patterns& names) {
    for (const std::string& name : names) {
      parameters_.set(name, at::zeros({}, at::kDouble).requires_grad_());
    }
  }
  ModelOutput forward(const Batch& /*batch*/) override { return {.loss = at::stack(parameters_.tensors()).sum()}; }
  TensorDict named_parameters() const override { return parameters_; }

 private:
  TensorDict parameters_;
};

std::vector<double> rates_of(const Patterns& names, const JsonObject& changes) {
  Trainer trainer(
      {.model = std::make_shared<SumOfNamed>(names), .args = sgd_args(changes), .train_dataset = line_dataset({1})});
  trainer.train();
  EXPECT_THAT(logged(trainer, "learning_rate"), ElementsAre(1));
  std::vector<double> rates;
  for (const at::Tensor& parameter : trainer.model().named_parameters().tensors()) {
    rates.push_back(-parameter.item<double>());
  }
  return rates;
}

TEST(LearningRatesByName, DecayFromTheLastLayerDown) {
  const JsonObject decay = {{"layerwise_lr_decay", 0.5}};
  EXPECT_THAT(rates_of({"embed.weight", "stem.bias", "layer.0.mlp.0.weight", "layer.0.mlp.1.bias", "layer.1.weight",
                        "norm.weight", "head.weight"},
                       decay),
              ElementsAre(0.125, 0.125, 0.25, 0.25, 0.5, 1, 1));
  EXPECT_THAT(rates_of({"fc1.weight", "fc1.bias", "fc2.weight"}, decay), ElementsAre(0.5, 0.5, 1));
}

TEST(LearningRatesByName, FollowTheLongestPattern) {
  const Patterns names = {"layer.0.weight", "layer.0.bias", "layer.1.weight", "pooler.0.weight", "head.weight"};
  EXPECT_THAT(rates_of(names, {{"learning_rates", R"({"layer": 3, "layer.0.bias": 0})"}, {"layerwise_lr_decay", 0.5}}),
              ElementsAre(3, 0, 3, 0.5, 1));
  EXPECT_THAT(rates_of({"head.weight"}, {{"learning_rates", R"({"head": 3})"}}), ElementsAre(3));
  EXPECT_TRUE(
      fails<ArgumentError>([&] { rates_of(names, {{"learning_rates", R"({"haed": 1})"}}); }, {"did you mean 'head'"}));
  EXPECT_TRUE(
      fails<ArgumentError>([&] { rates_of(names, {{"learning_rates", R"({"head": -1})"}}); }, {"'head'", "-1"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { rates_of(names, {{"learning_rates", R"({"pooler": 1, "weight": 2})"}}); },
                                   {"both match 'pooler.0.weight'"}));
}

}  // namespace
}  // namespace stoker::test
