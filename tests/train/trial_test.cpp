#include <filesystem>

#include "support/models.h"

namespace stoker::test {
namespace {

namespace fs = std::filesystem;

using Tool = std::function<void(Trainer&)>;

const std::vector<Tool>& trial_tools() {
  static const std::vector<Tool> tools = {dry_run, [](Trainer& trainer) { find_learning_rate(trainer); }};
  return tools;
}

/// With an optimizer, a schedule, a scaler and a callback whose state outlives a run.
TrainerConfig stateful_config(const std::string& folder) {
  TrainerConfig config = saving_config(folder, {{"ema_decay", 0.5}, {"eval_strategy", "epoch"}});
  config.eval_dataset = tensor_dataset(small_data(8));
  config.optimizer = get_optimizer("adamw", parameter_groups(*config.model), {.learning_rate = 0.01});
  config.lr_scheduler = lambda_scheduler([](int64_t step) { return 1 / (1 + static_cast<double>(step)); });
  config.grad_scaler = std::make_shared<GradScaler>(GradScalerOptions{.init_scale = 3, .growth_interval = 1});
  config.callbacks = {std::make_shared<EarlyStoppingCallback>(EarlyStoppingOptions{.patience = 9})};
  return config;
}

TEST(Trial, LeavesTheRunsAroundItAsTheyWouldHaveBeen) {
  const auto two_runs = [](const Tool& tool) {
    const TempFolder folder;
    Trainer trainer(stateful_config(folder.path()));
    for (int run = 0; run < 2; ++run) {
      const TensorDict weights = copy_state_dict(trainer.model());
      const at::Tensor rng = at::detail::getDefaultCPUGenerator().get_state();
      tool(trainer);
      EXPECT_TRUE(are_close(state_dict(trainer.model()), weights));
      EXPECT_TRUE(at::detail::getDefaultCPUGenerator().get_state().equal(rng));
      trainer.train();
    }
    return std::tuple(read_bytes(folder / "model.safetensors"), logged(trainer, "loss"), checkpoints_in(folder.path()));
  };
  const auto expected = two_runs([](Trainer&) {});
  for (const Tool& tool : trial_tools()) {
    EXPECT_EQ(two_runs(tool), expected);
  }
}

TEST(Trial, PutsBackAnOptimizerOfLibTorchs) {
  const auto weights_after = [](const Tool& tool) {
    TrainerConfig config = saving_config("");
    config.optimizer =
        torch_optimizer(std::make_shared<torch::optim::RMSprop>(config.model->named_parameters().tensors()));
    Trainer trainer(config);
    tool(trainer);
    trainer.train();
    return state_dict(trainer.model());
  };
  for (const Tool& tool : trial_tools()) {
    EXPECT_TRUE(are_close(weights_after(tool), weights_after([](Trainer&) {})));
  }
}

TEST(DryRun, TriesOneStepAnEvaluationAndASaveAndLeavesNoFile) {
  const TempFolder folder;
  TrainerConfig config = saving_config(folder.path(), {{"dry_run", true}, {"per_device_eval_batch_size", 1}});
  config.eval_dataset = tensor_dataset(small_data(50));
  const auto spy = std::make_shared<EventSpy>();
  config.callbacks = {spy};
  Trainer trainer(config);
  EXPECT_TRUE(trainer.train().interrupted);
  for (const auto& [event, count] : {std::pair("step_end", 1), {"prediction_step", 2}, {"evaluate", 1}, {"save", 1}}) {
    EXPECT_EQ(std::ranges::count(spy->events(), event), count) << event;
  }
  EXPECT_TRUE(fs::is_empty(folder.path()));
  EXPECT_THAT(trainer.state().log_history, IsEmpty());
  EXPECT_TRUE(fails<ArgumentError>([&] { trainer.begin(); }, {"dry_run", "train()"}));
}

TEST(DryRun, LeavesAnEarlierRunsFolderAlone) {
  const TempFolder folder;
  const auto contents = [&] {
    std::map<std::string, std::string> files;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder.path())) {
      files[entry.path().string()] = entry.is_regular_file() ? read_bytes(entry.path()) : "";
    }
    return files;
  };
  Trainer(saving_config(folder.path(), {{"report_to", "all"}})).train();
  const auto before = contents();
  Trainer(saving_config(folder.path(), {{"report_to", "all"}, {"overwrite_output_dir", true}, {"dry_run", true}}))
      .train();
  EXPECT_TRUE(contents() == before);
}

TEST(DryRun, ShowsMistakesThatWouldComeLateAndUndoesItsStep) {
  const TempFolder folder;
  TrainerConfig config = saving_config(folder.path());
  const TensorDict weights = copy_state_dict(*config.model);
  config.eval_dataset = tensor_dataset({{"inputs", at::ones({4, 5})}, {"labels", at::zeros({4}, at::kLong)}});
  Trainer bad_evaluation(config);
  EXPECT_TRUE(fails<ModelError>([&] { dry_run(bad_evaluation); }, {"evaluation", "[4, 5]"}));
  EXPECT_TRUE(are_close(state_dict(*config.model), weights));
  EXPECT_TRUE(fs::is_empty(folder.path()));

  config.train_dataset = tensor_dataset({{"inputs", at::full({8, 4}, NAN)}, {"labels", at::zeros({8}, at::kLong)}});
  Trainer bad_data(config);
  EXPECT_TRUE(fails<NonFiniteError>([&] { dry_run(bad_data); }, {"NaN"}));
}

/// Plain SGD on the loss `curvature` / 2 times the square of one weight, which diverges above a rate of 2 /
/// `curvature`.
TrainerConfig bowl_config(double curvature, const JsonObject& changes = {}) {
  torch::nn::Linear bowl(torch::nn::LinearOptions(1, 1).bias(false));
  torch::nn::init::ones_(bowl->weight);
  return {.model = from_module(bowl, [=](const Batch&) { return bowl->weight.square().sum() * curvature / 2; }),
          .args = sgd_args(changes),
          .train_dataset = line_dataset({1, 1, 1})};
}

TEST(LearningRateFinder, SuggestsATenthOfTheRateAtWhichTheLossTurns) {
  for (const double curvature : {100.0, 10'000.0}) {
    Trainer trainer(bowl_config(curvature));
    const LearningRateCurve curve = find_learning_rate(trainer, {.min_rate = 1e-8, .max_rate = 10, .num_steps = 91});
    EXPECT_NEAR(curve.rates[0], 1e-8, 1e-20);
    EXPECT_NEAR(curve.rates[10], 1e-7, 1e-19);
    EXPECT_EQ(curve.losses[0], curvature / 2);
    EXPECT_LT(curve.rates.back(), 100 / curvature) << "it should stop once the loss diverges";
    EXPECT_THAT(curve.suggestion.value_or(0) * curvature, DoubleNear(0.2, 0.12));
  }
}

TEST(LearningRateFinder, SuggestsNothingWhereTheLossIsOnlyNoise) {
  TrainerConfig config = bowl_config(0);
  config.model = from_module(torch::nn::Linear(1, 1), [](auto& net, const Batch&) {
    return (net->weight.sum() * 0) + 1 + (torch::randn({}) / 20);
  });
  Trainer trainer(config);
  const LearningRateCurve curve = find_learning_rate(trainer);
  EXPECT_EQ(curve.rates.size(), 100);
  EXPECT_EQ(curve.suggestion, std::nullopt);
}

TEST(LearningRateFinder, PlotsItsCurveAndWritesNothingElse) {
  const TempFolder folder;
  EXPECT_TRUE(
      Trainer(bowl_config(100, {{"output_dir", folder.path()}, {"find_learning_rate", true}})).train().interrupted);
  EXPECT_TRUE(
      mentions(read_bytes(folder / "learning_rate.svg"), {"<svg xmlns", "<polyline", ">1e-06<", "suggested 0.00"}));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(LearningRateFinder, NamesABadSetting) {
  Trainer trainer(bowl_config(1, {{"learning_rate", 0}}));
  EXPECT_TRUE(fails<ArgumentError>([&] { find_learning_rate(trainer, {.min_rate = 2}); }, {"max_rate", "above 2"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { find_learning_rate(trainer); }, {"own rate", "above 0"}));
}

}  // namespace
}  // namespace stoker::test
