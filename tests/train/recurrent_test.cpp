#include "support/mock_device.h"
#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

/// Carries the sum of its inputs, and notes the sum that each batch starts from. It changes its state in place.
// NOLINTNEXTLINE(misc-multiple-inheritance): Recurrent is a second base that holds the state.
struct RunningSum : torch::nn::Module, Recurrent {
  ModelOutput forward(const Batch& batch) {
    TensorDict& state = carried_state();
    if (!state.contains("sum")) {
      state.set("sum", at::zeros_like(batch["x"]));
    }
    EXPECT_FALSE(state["sum"].requires_grad());
    seen.push_back(state["sum"].sum().item<double>());
    state["sum"].add_(batch["x"] + (weight * 0));
    return {.loss = (weight - batch["x"].nan_to_num(0)).square().mean(), .predictions = state["sum"]};
  }

  at::Tensor weight = register_parameter("weight", at::zeros({}));
  std::vector<double> seen;
};

TrainerConfig running_sum_config(const std::shared_ptr<RunningSum>& module, const std::vector<float>& x,
                                 const JsonObject& changes) {
  TrainingArguments args =
      sgd_args({{"train_sampling_strategy", "sequential"}, {"per_device_eval_batch_size", 1}, {"learning_rate", 0.1}});
  args.update(changes);
  return {.model = from_module(module),
          .args = args,
          .train_dataset = tensor_dataset({{"x", at::tensor(x)}}),
          .eval_dataset = tensor_dataset({{"x", at::tensor({10.0F, 20.0F})}})};
}

std::vector<double> sums_seen(const std::vector<float>& x, const JsonObject& changes) {
  const auto module = std::make_shared<RunningSum>();
  Trainer(running_sum_config(module, x, changes)).train();
  return module->seen;
}

/// An Elman cell. It runs out of memory on more than `max_rows`, after changing its state.
// NOLINTNEXTLINE(misc-multiple-inheritance): Recurrent is a second base that holds the state.
struct ElmanCell : torch::nn::Module, Recurrent {
  at::Tensor forward(const at::Tensor& inputs) {
    TensorDict& state = carried_state();
    const at::Tensor before = state.contains("hidden") ? state["hidden"] : inputs.new_zeros({inputs.size(0), 3});
    const at::Tensor steps = state.contains("steps") ? state["steps"] + 1 : at::ones({});
    const at::Tensor hidden = mix(at::cat({inputs, before}, 1)).div(steps).tanh();
    state.set("steps", steps);
    state.set("hidden", keeps_rows_first ? hidden : hidden.unsqueeze(0));
    return inputs.size(0) > max_rows ? at::empty({int64_t{1} << 58}) : hidden;
  }

  torch::nn::Linear mix = register_module("mix", torch::nn::Linear(7, 3));
  int64_t max_rows = INT64_MAX;
  bool keeps_rows_first = true;
};

TrainerConfig elman_config(
    const std::string& folder, const JsonObject& changes = {},
    const std::function<void(ElmanCell&)>& change = [](ElmanCell& /*cell*/) {}) {
  TrainerConfig config = saving_config(folder, changes);
  set_seed(5);
  const auto cell = std::make_shared<ElmanCell>();
  change(*cell);
  config.model = supervised(torch::nn::Sequential(cell, torch::nn::Linear(3, 3)), "cross_entropy");
  config.train_dataset = tensor_dataset(small_data(24));
  config.eval_dataset = tensor_dataset(small_data(16));
  return config;
}

void expect_exact_resume_of_elman(const std::string& folder, const std::vector<int64_t>& stops,
                                  const std::string& device = "cpu") {
  const JsonObject settings = {{"resume_from_checkpoint", "auto"},
                               {"eval_strategy", "steps"},
                               {"eval_steps", 2},
                               {"num_train_epochs", 2},
                               {"device", device}};
  Trainer whole(elman_config(folder + "/whole", settings));
  whole.train();
  for (const int64_t stop : stops) {
    const TrainerConfig config = elman_config(folder + "/" + std::to_string(stop), settings);
    Trainer first(config);
    first.add_callback(interrupt_at(stop));
    first.train();
    Trainer second(elman_config(config.args.output_dir, settings));
    second.train();
    EXPECT_TRUE(are_close(send_to_device(copy_state_dict(second.model()), at::kCPU),
                          send_to_device(copy_state_dict(whole.model()), at::kCPU)))
        << stop;
  }
}

TEST(CarriedState, GoesFromBatchToBatchAndIsEmptyForEachEpoch) {
  EXPECT_THAT(sums_seen({1, 2, 4}, {{"num_train_epochs", 2}, {"gradient_accumulation_steps", 2}}),
              ElementsAre(0, 1, 3, 0, 1, 3));
}

TEST(CarriedState, IsEmptyForEachEvaluationAndComesBackAfterIt) {
  EXPECT_THAT(sums_seen({1, 2}, {{"eval_strategy", "steps"}, {"eval_steps", 1}, {"eval_with_gradients", true}}),
              ElementsAre(0, /*evaluation*/ 0, 10, /*training*/ 1, /*evaluation*/ 0, 10));
  const auto module = std::make_shared<RunningSum>();
  Trainer trainer(running_sum_config(module, {1, 2}, {}));
  trainer.train();
  EXPECT_THAT(to_vector(trainer.predict(trainer.config().eval_dataset).predictions.to(at::kLong)), ElementsAre(10, 30));
  EXPECT_TRUE(fails<Error>([&] { trainer.predict(tensor_dataset({{"y", at::ones({1})}})); }, {"'x'"}));
  EXPECT_EQ(module->carried_state()["sum"].item<double>(), 3);
}

TEST(CarriedState, ASkippedStepLeavesItAsItWasEvenWhereTheLossIsFinite) {
  EXPECT_THAT(sums_seen({NAN, 1, INFINITY, 2, 4}, {}), ElementsAre(0, 0, 1, 1, 3));
}

TEST(CarriedState, IsRewoundForEachReplayOfAWindow) {
  std::vector<double> seen = sums_seen({1, 2, 4}, {{"optim", "lbfgs"}});
  EXPECT_GT(seen.size(), 3U);
  seen.erase(std::ranges::unique(seen).begin(), seen.end());
  EXPECT_THAT(seen, ElementsAre(0, 1, 3));
}

TEST(CarriedState, IsRewoundAndCutByRowsWhereMemoryRunsOut) {
  const JsonObject settings = {{"auto_find_batch_size", true}, {"optim", "sgd"}, {"learning_rate", 0.5}};
  Trainer roomy(elman_config("", settings));
  roomy.train();
  Trainer cramped(elman_config("", settings, [](ElmanCell& cell) { cell.max_rows = 2; }));
  cramped.train();
  EXPECT_TRUE(are_close(copy_state_dict(cramped.model()), copy_state_dict(roomy.model()), 1e-6));
  Trainer layers_first(elman_config("", settings, [](ElmanCell& cell) {
    cell.max_rows = 2;
    cell.keeps_rows_first = false;
  }));
  EXPECT_TRUE(fails<ModelError>([&] { layers_first.train(); }, {"'hidden'", "[1, 2, 3]", "first dimension"}));
}

TEST(CarriedState, ResumesExactlyFromEveryStep) {
  const TempFolder folder;
  expect_exact_resume_of_elman(folder.path(), {1, 2, 3, 4, 5});
}

TEST(CarriedState, EachRankResumesWithItsOwn) {
  if (is_rank_of(2)) {
    expect_exact_resume_of_elman("runs", {1, 3});
  }
}

TEST(CarriedState, StaysOnAnAcceleratorThroughSkipsAndResumes) {
  if (!is_rank_of(1)) {
    return;
  }
  install_mock_device();
  add_fused_kernels_to_mock_device();
  EXPECT_THAT(sums_seen({NAN, 1, INFINITY, 2, 4}, {{"device", "auto"}, {"optim", "adamw"}}),
              ElementsAre(0, 0, 1, 1, 3));
  expect_exact_resume_of_elman("runs", {1}, "auto");
}

TEST(CarriedState, TwoRecurrentModulesAreRefused) {
  const torch::nn::Sequential two(std::make_shared<ElmanCell>(), std::make_shared<ElmanCell>());
  EXPECT_TRUE(fails<ModelError>([&] { from_module(two); }, {"two Recurrent modules"}));
}

}  // namespace
}  // namespace stoker::test
