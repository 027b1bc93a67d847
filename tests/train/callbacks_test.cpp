#include <cstdio>

#include "support/models.h"

#ifndef _WIN32
#include <fcntl.h>
#include <unistd.h>
#endif

namespace stoker::test {
namespace {

TrainerConfig config_with(std::vector<std::shared_ptr<Callback>> callbacks, const JsonObject& changes = {}) {
  return {.model = std::make_shared<LineModel>(),
          .args = sgd_args(changes),
          .train_dataset = line_dataset({1, 1, 1}),
          .eval_dataset = line_dataset({1}),
          .callbacks = std::move(callbacks)};
}

TEST(Callbacks, GetHuggingFacesEventsInTheirOrder) {
  const auto spy = std::make_shared<EventSpy>();
  const TempFolder folder;
  Trainer trainer(config_with({spy}, {{"output_dir", folder.path()},
                                      {"gradient_accumulation_steps", 2},
                                      {"logging_steps", 2},
                                      {"eval_strategy", "steps"}}));
  trainer.train();
  trainer.predict(line_dataset({1}));
  EXPECT_THAT(spy->events(),
              ElementsAre("init_end", "train_begin", "epoch_begin", "step_begin", "substep_end", "pre_optimizer_step",
                          "optimizer_step", "step_end", "step_begin", "pre_optimizer_step", "optimizer_step",
                          "step_end", "log", "prediction_step", "log", "evaluate", "save", "epoch_end", "log",
                          "train_end", "cleanup", "prediction_step", "predict"));
}

TEST(Callbacks, CanStopTheRunWhoseLastStepIsStillEvaluatedAndSavedOnce) {
  for (const char* strategy : {"steps", "epoch"}) {
    const auto spy = at_event("step_end", [](const CallbackContext& context) {
      context.control.should_training_stop = context.state.global_step == 2;
    });
    const TempFolder folder;
    Trainer trainer(config_with(
        {spy},
        {{"output_dir", folder.path()}, {"eval_strategy", strategy}, {"save_strategy", strategy}, {"eval_steps", 50}}));
    EXPECT_EQ(trainer.train().global_step, 2);
    EXPECT_THAT(logged_steps(trainer, "eval_loss"), ElementsAre(2));
    EXPECT_EQ(std::ranges::count(spy->events(), "save"), 1);
  }
}

TEST(Callbacks, CanEndAnEpochAndAskForOrCancelLogsAndEvaluations) {
  const auto spy = at_event("step_end", [](const CallbackContext& context) {
    const int64_t step = context.state.global_step;
    context.control.should_epoch_stop = step == 1;
    context.control.should_evaluate = step == 2;
    context.control.should_log = step != 3;
  });
  Trainer trainer(config_with({spy}, {{"num_train_epochs", 2}}));
  EXPECT_EQ(trainer.train().global_step, 4);
  EXPECT_EQ(trainer.state().epoch, 2);
  EXPECT_THAT(logged_steps(trainer, "loss"), ElementsAre(1, 2, 4));
  EXPECT_THAT(logged_steps(trainer, "eval_loss"), ElementsAre(2));
}

TEST(Callbacks, CanChangeTheGradientBeforeItIsClipped) {
  const auto triple = at_event("pre_optimizer_step", [](const CallbackContext& context) {
    context.model.named_parameters()["w"].grad().mul_(3);
  });
  Trainer trainer(config_with({triple}, {{"max_steps", 1}, {"max_grad_norm", 2}}));
  trainer.train();
  EXPECT_NEAR(state_dict(trainer.model())["w"].item<double>(), -2, 1e-5);
}

TEST(Callbacks, CanBeAddedAndRemovedDuringAnEvent) {
  const auto late = std::make_shared<EventSpy>();
  Trainer trainer(config_with({at_event("step_begin", [&](const CallbackContext& context) {
    context.state.global_step == 1 ? context.trainer.add_callback(late) : context.trainer.remove_callback(late);
  })}));
  trainer.train();
  EXPECT_EQ(std::ranges::count(late->events(), "step_end"), 1);
}

TEST(ModelCallbacks, TheFirstMayReplaceLayersBeforeTheOptimizerIsBuilt) {
  struct Net : torch::nn::Module {
    at::Tensor forward(const at::Tensor& x) { return head(x); }
    torch::nn::Linear head = register_module("head", torch::nn::Linear(4, 99));
  };
  const auto net = std::make_shared<Net>();
  at::Tensor initial;
  Trainer({.model = supervised(net, "cross_entropy"),
           .args = quiet_args(),
           .train_dataset = tensor_dataset(small_data(9)),
           .pre_train_callback =
               [&](const ModelCallbackContext& context) {
                 EXPECT_EQ(context.train_dataset.dataset()->size(), 9);
                 net->head = unwrap_model(context.model).replace_module("head", torch::nn::Linear(4, 3));
                 initial = net->head->weight.clone();
               }})
      .train();
  ASSERT_TRUE(initial.defined());
  EXPECT_FALSE(are_close(net->head->weight, initial));
}

TrainerConfig scored(const std::vector<double>& scores, const JsonObject& changes) {
  TrainerConfig config = config_with({}, {{"max_steps", scores.size()}, {"eval_strategy", "steps"}});
  config.args.metric_for_best_model = "eval_score";
  config.args.greater_is_better = false;
  config.args.update(changes);
  config.compute_metrics = scripted_score(scores);
  return config;
}

TEST(ModelCallbacks, TheSecondSeesTheBestModelAndItsChangesAreSaved) {
  const TempFolder folder;
  TrainerConfig config = scored({3, 1, 2}, {{"load_best_model_at_end", true}, {"output_dir", folder.path()}});
  config.post_train_callback = [](const ModelCallbackContext& context) {
    state_dict(context.model)["w"].mul_(10 * context.train_dataset.dataset()->size());
  };
  Trainer(config).train();
  EXPECT_EQ(load_safetensors(folder / "model.safetensors").tensors["w"].item<double>(), -2 * 30);
}

TEST(BestModel, IsNeverANaNAndItsMetricsAreTheRunsResult) {
  Trainer trainer(scored({NAN, 0.8, NAN, 0.6, 0.6, 0.7}, {{"load_best_model_at_end", true}}));
  EXPECT_EQ(trainer.train().metrics.at("eval_score"), 0.6);
  EXPECT_EQ(trainer.state().best_global_step, 4);
  EXPECT_EQ(state_dict(trainer.model())["w"].item<double>(), -4);
}

TEST(EarlyStopping, StopsAfterItsPatienceAndStartsAfreshInEachRun) {
  const auto steps_until_stop = [](const std::vector<double>& scores, const EarlyStoppingOptions& options,
                                   const JsonObject& changes = {}) {
    TrainerConfig config = scored(scores, changes);
    config.callbacks = {std::make_shared<EarlyStoppingCallback>(options)};
    const int64_t steps = Trainer(config).train().global_step;
    config.compute_metrics = scripted_score(scores);
    EXPECT_EQ(Trainer(config).train().global_step, steps);
    return steps;
  };
  EXPECT_EQ(steps_until_stop({1.0, 1.1, 1.2, 1.3, 1.4}, {.patience = 3}), 4);
  EXPECT_EQ(steps_until_stop({1.0, 1.1, 0.9, NAN, 1.0, 0.1}, {.patience = 2}), 5);
  EXPECT_EQ(steps_until_stop({1.0, 0.99, 0.98, 0.5}, {.patience = 2, .threshold = 0.1}), 3);
  EXPECT_EQ(steps_until_stop({1, 2, 3, 2, 4}, {}, {{"greater_is_better", true}}), 4);
  EXPECT_TRUE(fails<ArgumentError>([] { Trainer(config_with({std::make_shared<EarlyStoppingCallback>()})).train(); },
                                   {"eval_strategy"}));
}

TEST(Plateau, CutsTheRateWhenTheWatchedMetricStalls) {
  Trainer trainer(scored({3, 2, 2, 1, 1}, {{"lr_scheduler_type", "reduce_lr_on_plateau"},
                                           {"lr_scheduler_kwargs", R"({"patience": 0, "factor": 0.5})"}}));
  trainer.train();
  EXPECT_THAT(logged(trainer, "learning_rate"), ElementsAre(1, 1, 1, 0.5, 0.5));
}

TEST(Logging, GoesToTheGivenSpdlogLoggerAtTheGivenLevel) {
  const auto text_at = [](const char* level) {
    const LogCapture capture;
    TrainerConfig config = config_with({}, {{"log_level", level}});
    config.train_dataset = line_dataset({2, NAN});
    config.logger = capture.logger();
    Trainer(config).train();
    return capture.text();
  };
  EXPECT_TRUE(mentions(text_at("passive"), {"info: training 1 parameters for 2 steps",
                                            "info: step 1  epoch 0.50  loss 0  grad_norm 2  lr 1\n"}));
  EXPECT_THAT(text_at("warning"), ::testing::StartsWith("warning: step 2 met a NaN"));
  EXPECT_THAT(text_at("error"), IsEmpty());
}

TEST(Logging, ShowsNoEpochWhereBatchesArePushed) {
  const LogCapture capture;
  TrainerConfig config = config_with({}, {{"log_level", "info"}});
  config.logger = capture.logger();
  Trainer trainer(config);
  trainer.begin().step(line_batch({2}));
  EXPECT_TRUE(mentions(capture.text(), {"info: step 1  loss 0  grad_norm 2  lr 1\n"}));
}

void train_showing_progress(const ProgressOptions& options) {
  ASSERT_NE(options.stream, nullptr);
  Trainer(config_with({std::make_shared<ProgressCallback>(options)})).train();
  std::fclose(options.stream);
}

TEST(Progress, WritesPlainLinesToAFile) {
  const TempFolder folder;
  train_showing_progress({.stream = std::fopen((folder / "log").c_str(), "wb"), .line_interval = {}});
  const std::string text = read_bytes(folder / "log");
  EXPECT_TRUE(mentions(text, {" 33%  step 1/3  ", " left  loss 0\n", "100%  step 3/3  "}));
  EXPECT_EQ(std::ranges::count(text, '\n'), 3);
  EXPECT_EQ(text.find_first_of("\r\x1b"), std::string::npos);
}

#ifndef _WIN32
TEST(Progress, RedrawsABarOnATerminal) {
  ::unsetenv("TERM");  // NOLINT(concurrency-mt-unsafe): no other thread reads it.
  const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY);
  ASSERT_TRUE(terminal >= 0 && ::grantpt(terminal) == 0 && ::unlockpt(terminal) == 0);
  std::array<char, 100> name{};
  ASSERT_EQ(::ptsname_r(terminal, name.data(), name.size()), 0);
  train_showing_progress({.stream = ::fdopen(::open(name.data(), O_WRONLY | O_NOCTTY), "w")});
  std::string text;
  for (char c = 0; c != '\n' && ::read(terminal, &c, 1) == 1;) {
    text += c;
  }
  ::close(terminal);
  EXPECT_TRUE(mentions(text, {"\r[#####............]  33%  step 1/3", " left  loss", "\r[#################] 100%"}));
}
#endif

FineTuningConfig fine_tuning(const JsonObject& changes = {}) {
  FineTuningConfig config{.model = supervised(small_net(), "cross_entropy"),
                          .args = {{"output_dir", ""}, {"log_level", "error"}, {"disable_tqdm", true}},
                          .train_dataset = tensor_dataset(small_data(160)),
                          .eval_dataset = tensor_dataset(small_data(16))};
  config.args.update(changes);
  return config;
}

TEST(CreateTrainer, HasFineTuningDefaults) {
  Trainer trainer = create_trainer(fine_tuning());
  const TrainingArguments& args = trainer.args();
  EXPECT_EQ(args.max_grad_norm, 1.0);
  EXPECT_EQ(args.save_strategy, IntervalStrategy::Epoch);
  EXPECT_EQ(args.save_total_limit, 2);
  EXPECT_TRUE(args.load_best_model_at_end);
  EXPECT_EQ(trainer.train().global_step, 30);
  EXPECT_THAT(logged_steps(trainer, "loss"), ElementsAre(10, 20, 30));
  EXPECT_THAT(logged_steps(trainer, "eval_loss"), ElementsAre(10, 20, 30));
  EXPECT_TRUE(are_close(logged(trainer, "learning_rate"), {2e-5 * 21 / 27, 2e-5 * 11 / 27, 2e-5 / 27}, 1e-18));
  EXPECT_EQ(trainer.state().best_metric, std::ranges::min(logged(trainer, "eval_loss")));
}

TEST(CreateTrainer, AdaptsToWhatItIsGiven) {
  FineTuningConfig config =
      fine_tuning({{"learning_rate", 5e-5}, {"metric_for_best_model", "eval_accuracy"}, {"greater_is_better", true}});
  const TrainingArguments without_metrics = create_trainer(config).args();
  EXPECT_EQ(without_metrics.learning_rate, 5e-5);
  Trainer by_loss = create_trainer(config);
  by_loss.train();
  EXPECT_EQ(by_loss.state().best_metric, std::ranges::min(logged(by_loss, "eval_loss")));
  config.metrics = {accuracy()};
  EXPECT_EQ(create_trainer(config).args().metric_for_best_model, "eval_accuracy");

  config.args.set("metric_for_best_model", "none");
  config.eval_datasets = {{"held", std::exchange(config.eval_dataset, {})}};
  config.args.set("greater_is_better", "none");
  Trainer by_named_set = create_trainer(config);
  by_named_set.train();
  EXPECT_EQ(by_named_set.state().best_metric, std::ranges::min(logged(by_named_set, "eval_held_loss")));

  config.eval_datasets.clear();
  Trainer trainer = create_trainer(config);
  EXPECT_EQ(trainer.args().eval_strategy, IntervalStrategy::No);
  EXPECT_FALSE(trainer.args().load_best_model_at_end);
  EXPECT_EQ(trainer.train().global_step, 30);
}

}  // namespace
}  // namespace stoker::test
