#include "support/models.h"

namespace stoker::test {
namespace {

/// Of a `LineModel` whose every step has the gradient 1, so that its trained weight is minus the step.
double expected_average(int steps, double decay) {
  double average = 0;
  for (int step = 1; step <= steps; ++step) {
    average = std::lerp(-step, average, std::min(decay, (1.0 + step) / (10.0 + step)));
  }
  return average;
}

TrainerConfig averaged_line(const JsonObject& changes) {
  TrainingArguments args = sgd_args({{"ema_decay", 0.5}});
  args.update(changes);
  return {.model = std::make_shared<LineModel>(),
          .args = args,
          .train_dataset = line_dataset(std::vector(12, 1.0)),
          .eval_dataset = line_dataset({1.0})};
}

double weight_in(const std::string& file) {
  return load_safetensors(file).tensors["w"].item<double>();
}

TEST(WeightAverage, IsEvaluatedAndSavedWhileTrainingGoesOnWithTheTrainedWeights) {
  const TempFolder folder;
  const TrainerConfig config =
      averaged_line({{"output_dir", folder.path()}, {"eval_strategy", "steps"}, {"eval_steps", 6}, {"save_steps", 6}});
  const at::Tensor hosts_view = config.model->named_parameters()["w"].detach();
  Trainer trainer(config);
  trainer.train();
  EXPECT_THAT(logged(trainer, "loss"), ElementsAre(0, -1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11));
  EXPECT_TRUE(are_close(logged(trainer, "eval_loss"), {expected_average(6, 0.5), expected_average(12, 0.5)}));
  EXPECT_NEAR(weight_in(folder / "checkpoint-6/model.safetensors"), expected_average(6, 0.5), 1e-12);
  EXPECT_NEAR(weight_in(folder / "model.safetensors"), expected_average(12, 0.5), 1e-12);
  EXPECT_NEAR(hosts_view.item<double>(), expected_average(12, 0.5), 1e-12);
  EXPECT_TRUE(hosts_view.is_alias_of(config.model->named_parameters()["w"]));
}

TEST(WeightAverage, IsWhatASnapshotHoldsAndOutlastsADroppedWindow) {
  Trainer trainer(averaged_line({{"max_steps", 9}}));
  TrainingRun run = trainer.begin();
  run.step(line_batch({1}));
  run.step(line_batch({1}));
  EXPECT_NEAR(run.snapshot()["w"].item<double>(), expected_average(2, 0.5), 1e-12);
  EXPECT_THROW(run.step({{"other", at::ones({1})}}), Error);
  EXPECT_EQ(run.step(line_batch({1})).value_or(StepOutput()).loss(), -2);
  EXPECT_THROW(run.step({{"other", at::ones({1})}}), Error);
  run.finish();
  EXPECT_NEAR(trainer.model().named_parameters()["w"].item<double>(), expected_average(3, 0.5), 1e-12);
}

TEST(WeightAverage, ResumesExactlyFromEveryStep) {
  const JsonObject averaging = {{"ema_decay", 0.9}, {"resume_from_checkpoint", "auto"}};
  const TempFolder whole;
  Trainer unbroken(saving_config(whole.path(), averaging));
  unbroken.train();
  for (int64_t step = 1; step < 9; ++step) {
    const TempFolder folder;
    Trainer first(saving_config(folder.path(), averaging));
    first.add_callback(interrupt_at(step));
    ASSERT_TRUE(first.train().interrupted);
    Trainer second(saving_config(folder.path(), averaging));
    second.train();
    EXPECT_EQ(read_bytes(folder / "model.safetensors"), read_bytes(whole / "model.safetensors")) << step;
    EXPECT_EQ(logged(second, "loss"), logged(unbroken, "loss")) << step;
  }
  const TempFolder plain;
  Trainer without(saving_config(plain.path()));
  without.train();
  EXPECT_EQ(logged(without, "loss"), logged(unbroken, "loss"));
  EXPECT_NE(read_bytes(plain / "model.safetensors"), read_bytes(whole / "model.safetensors"));
}

TEST(WeightAverage, KeepsTiedWeightsTied) {
  torch::nn::Sequential net(torch::nn::Linear(4, 4), torch::nn::Linear(4, 4));
  net->parameters()[2].set_data(net->parameters()[0]);
  const auto check = [&](const CallbackContext&) {
    EXPECT_TRUE(net->parameters()[2].is_alias_of(net->parameters()[0]));
  };
  Trainer({.model = supervised(net, "cross_entropy"),
           .args = quiet_args({{"ema_decay", 0.9}}),
           .train_dataset = tensor_dataset(small_data(8)),
           .callbacks = {at_event("step_begin", check), at_event("step_end", check)}})
      .train();
  EXPECT_EQ(state_dict(*from_module(net)).size(), 3);
}

TEST(WeightAverage, WarnsOfAnEditThatReachesOnlyTheAverage) {
  for (const std::string event : {"optimizer_step", "step_end"}) {
    const LogCapture log;
    TrainerConfig config = averaged_line({{"log_level", "warning"}});
    config.logger = log.logger();
    config.callbacks = {
        at_event(event, [](const auto& c) { c.model.named_parameters()["w"].detach().clamp_min_(-2); })};
    Trainer(config).train();
    EXPECT_EQ(log.count("changes only their average"), event == "step_end" ? 1 : 0);
  }
}

TEST(WeightAverage, RefusesHalfPrecisionWeights) {
  TrainerConfig config = saving_config("", {{"ema_decay", 0.99}});
  config.model->to({.dtype = at::kBFloat16});
  EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(config).train(); }, {"ema_decay", "0.weight", "float32"}));
}

}  // namespace
}  // namespace stoker::test
