// Scalars of a step, metrics that the host logs, tokens, and profiler traces.

#include <nlohmann/json.hpp>

#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

class ScalarModel : public LineModel {
 public:
  explicit ScalarModel(std::string name = "kl") : name_(std::move(name)) {}
  ModelOutput forward(const Batch& batch) override {
    ModelOutput output = LineModel::forward(batch);
    output.scalars.set(name_, batch["x"].square().mean());
    return output;
  }

 private:
  std::string name_;
};

TEST(Scalars, AreMeansOverItemsUnderTheirOwnNamesAndChangeNoGradient) {
  const auto model = std::make_shared<ScalarModel>();
  Trainer trainer({.model = model,
                   .args = sgd_args({{"per_device_train_batch_size", 2}, {"gradient_accumulation_steps", 2}}),
                   .train_dataset = line_dataset({1, 2, 3}),
                   .eval_dataset = line_dataset({2, 4})});
  EXPECT_DOUBLE_EQ(trainer.train().metrics.at("train_kl"), 14.0 / 3);
  EXPECT_THAT(logged(trainer, "kl"), ElementsAre(DoubleNear(14.0 / 3, 1e-12)));
  EXPECT_DOUBLE_EQ(model->w(), -2);
  EXPECT_DOUBLE_EQ(trainer.evaluate().at("eval_kl"), 10);
  Trainer misnamed(
      {.model = std::make_shared<ScalarModel>("loss"), .args = sgd_args(), .train_dataset = line_dataset({1})});
  EXPECT_TRUE(fails<ModelError>([&] { misnamed.train(); }, {"cannot be named 'loss'"}));
}

TEST(Scalars, OneThatChoosesTheBestModelFixesTheLoggingStepsOnResume) {
  const TempFolder folder;
  TrainerConfig config{.model = std::make_shared<ScalarModel>(),
                       .args = sgd_args({{"output_dir", folder.path()},
                                         {"resume_from_checkpoint", "auto"},
                                         {"metric_for_best_model", "kl"},
                                         {"load_best_model_at_end", true}}),
                       .train_dataset = line_dataset({1, 2, 3}),
                       .callbacks = {interrupt_at(2)}};
  Trainer(config).train();
  config.args.logging_steps = 2;
  EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(config).train(); }, {"logging_steps was 1"}));
}

TEST(Scalars, AndTokensAreCountedOverAllRanks) {
  if (!is_rank_of(2)) {
    return;
  }
  const TensorDict data = {{"x", at::tensor({1.0, 3.0})},
                           {"input_ids", at::ones({2, 3}, at::kLong)},
                           {"attention_mask", at::tensor({1, 1, 1, 1, 0, 0}).view({2, 3})}};
  Trainer trainer(
      {.model = std::make_shared<ScalarModel>(), .args = sgd_args(), .train_dataset = tensor_dataset(data)});
  const Metrics metrics = trainer.train().metrics;
  EXPECT_DOUBLE_EQ(metrics.at("train_kl"), 5);
  EXPECT_EQ(trainer.state().num_input_tokens_seen, 4);
  EXPECT_NEAR(metrics.at("train_tokens_per_second") * metrics.at("train_runtime"), 4, 1e-9);
}

/// Each step lowers the weight by 1, and the host then logs the next of `rewards`. Returns the final weight.
double weight_after_rewards(const std::vector<double>& rewards, const JsonObject& changes,
                            const EarlyStoppingOptions& stopping, TrainerState* state = nullptr) {
  const auto model = std::make_shared<LineModel>();
  TrainingArguments args = sgd_args(
      {{"max_steps", std::ssize(rewards)}, {"metric_for_best_model", "reward"}, {"load_best_model_at_end", true}});
  args.update(changes);
  Trainer trainer({.model = model, .args = args, .callbacks = {std::make_shared<EarlyStoppingCallback>(stopping)}});
  TrainingRun run = trainer.begin();
  while (!run.should_stop()) {
    run.step(line_batch({1}));
    trainer.log({{"reward", rewards.at(static_cast<size_t>(trainer.state().global_step - 1))}});
  }
  run.finish();
  if (state != nullptr) {
    *state = trainer.state();
  }
  return model->w();
}

TEST(HostMetric, ChoosesTheBestWeightsAndStopsTheRun) {
  const std::vector<double> rewards = {1, 5, 3, 4, 9, 2};
  TrainerState state;
  EXPECT_EQ(weight_after_rewards(rewards, {}, {.patience = 2}, &state), -2);
  EXPECT_EQ(state.global_step, 4);
  EXPECT_EQ(state.stop_message, "reward has not improved in 2 evaluations");
  EXPECT_EQ(weight_after_rewards(rewards, {}, {.patience = 9, .target = 9}, &state), -5);
  EXPECT_EQ(state.stop_message, "reward has reached 9");
  EXPECT_EQ(weight_after_rewards(rewards, {{"greater_is_better", false}}, {.patience = 9}), -1);

  const TempFolder folder;
  EXPECT_EQ(weight_after_rewards(rewards, {{"output_dir", folder.path()}, {"save_strategy", "steps"}}, {.patience = 9}),
            -5);
  EXPECT_THAT(checkpoints_in(folder.path()), ElementsAre(1, 2, 5, 6));
}

TEST(HostMetric, CountsOnceThoughAResumedLoopLogsItAgain) {
  const std::vector<double> rewards = {0, 1, 2, 5, 3, 2, 9, 1};
  const TempFolder folder;
  const auto best_until = [&](int64_t crash) {
    Trainer trainer({.model = std::make_shared<LineModel>(),
                     .args = sgd_args({{"max_steps", 8},
                                       {"metric_for_best_model", "reward"},
                                       {"load_best_model_at_end", true},
                                       {"output_dir", folder.path()},
                                       {"save_strategy", "steps"},
                                       {"resume_from_checkpoint", "auto"}}),
                     .callbacks = {std::make_shared<EarlyStoppingCallback>(EarlyStoppingOptions{.patience = 3})}});
    for (TrainingRun run = trainer.begin(); !run.should_stop() && trainer.state().global_step != crash;) {
      trainer.log({{"reward", rewards.at(static_cast<size_t>(trainer.state().global_step))}});
      run.step(line_batch({1}));
    }
    return trainer.state().best_metric;
  };
  EXPECT_EQ(best_until(5), 5);
  EXPECT_EQ(best_until(-1), 9);
}

TEST(HostMetric, RankZerosValueDecides) {
  if (!is_rank_of(2)) {
    return;
  }
  const std::vector<double> rewards = is_main_process() ? std::vector<double>{1, 5, 3} : std::vector<double>{7, 1, 9};
  EXPECT_EQ(weight_after_rewards(rewards, {{"output_dir", "out"}, {"save_strategy", "steps"}}, {.patience = 9}), -2);
}

TEST(HostMetric, OneThatNeverComesOrIsAnEvaluationsIsNamed) {
  const LogCapture log;
  TrainerConfig config = saving_config(
      "", {{"metric_for_best_model", "td_loss"}, {"load_best_model_at_end", true}, {"log_level", "warning"}});
  config.logger = log.logger();
  Trainer(config).train();
  EXPECT_EQ(log.count("'td_loss', but nothing logged that"), 1);
  config.metrics = {accuracy()};
  config.args.metric_for_best_model = "accuracy";
  EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(config).train(); }, {"'accuracy' needs evaluations"}));
}

TEST(Profiler, WritesEachStretchOfStepsWithItsPhasesAndChangesNothing) {
  const TempFolder folder;
  const LogCapture log;
  TrainerConfig config = saving_config(folder.path(), {{"profile_steps", "2,3,9,50"}, {"log_level", "warning"}});
  config.logger = log.logger();
  Trainer(config).train();
  std::map<std::string, int> spans;
  const nlohmann::json trace = nlohmann::json::parse(read_bytes(folder / "trace-2.json"));
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    ++spans[event.value("name", "")];
  }
  EXPECT_EQ(spans["step 1"] + spans["step 4"], 0);
  EXPECT_EQ(spans["step 2"] + spans["step 3"], 2);
  EXPECT_EQ(spans["backward"], 3);
  EXPECT_GT(spans["aten::batch_norm"], 0);
  EXPECT_THAT(read_bytes(folder / "trace-9.json"), HasSubstr("step 9"));
  EXPECT_EQ(log.count("profile_steps has step 50"), 1);
  Trainer plain(saving_config(""));
  plain.train();
  EXPECT_TRUE(are_close(state_dict(*config.model), state_dict(plain.model())));
}

}  // namespace
}  // namespace stoker::test
