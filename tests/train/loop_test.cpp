#include <future>

#include <ATen/Parallel.h>
#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include "support/models.h"

namespace stoker::test {
namespace {

TrainerConfig line_config(int64_t samples, const JsonObject& changes = {}) {
  return {.model = std::make_shared<LineModel>(),
          .args = sgd_args(changes),
          .train_dataset = line_dataset(std::vector<double>(samples, 1)),
          .eval_dataset = line_dataset({1})};
}

TrainerConfig net_config(const JsonObject& changes = {}) {
  TrainerConfig config{.model = supervised(small_net(), "cross_entropy"),
                       .args = quiet_args({{"learning_rate", 0.02}}),
                       .train_dataset = tensor_dataset(small_data(64)),
                       .eval_dataset = tensor_dataset(small_data(32))};
  config.args.update(changes);
  return config;
}

TensorDict trained_weights(TrainerConfig config) {
  Trainer trainer(std::move(config));
  trainer.train();
  return state_dict(trainer.model());
}

/// Gives `lengths[epoch]` samples of 1, and none after the last of those epochs.
std::shared_ptr<Stream> stream_of(const std::vector<int>& lengths) {
  return make_stream([lengths](const StreamPass& pass) -> SampleReader {
    return [left = pass.epoch < std::ssize(lengths) ? lengths[pass.epoch] : 0]() mutable {
      return left-- > 0 ? std::optional(line_batch({1})) : std::nullopt;
    };
  });
}

TEST(RunLength, GoesByEpochsOrByMaxSteps) {
  const auto length = [](const JsonObject& changes) {
    Trainer trainer(line_config(4, changes));
    trainer.train();
    return std::pair(trainer.state().global_step, trainer.state().epoch);
  };
  EXPECT_EQ(length({{"num_train_epochs", 1.5}}), std::pair(int64_t{6}, 1.5));
  EXPECT_EQ(length({{"max_steps", 9}}), std::pair(int64_t{9}, 2.25));
  EXPECT_EQ(length({{"per_device_train_batch_size", 3}, {"dataloader_drop_last", true}}), std::pair(int64_t{1}, 1.0));
}

TEST(RunLength, AStreamIsReadAgainUntilTheStepsOrEpochsAreDone) {
  const auto train = [](const std::vector<int>& lengths, const JsonObject& changes) {
    TrainerConfig config = line_config(0, changes);
    config.args.gradient_accumulation_steps = 2;
    config.args.shuffle_buffer_size = 2;
    config.train_dataset = stream_of(lengths);
    Trainer trainer(config);
    trainer.train();
    return logged(trainer, "grad_norm").size();
  };
  EXPECT_EQ(train({3, 4, 9}, {{"num_train_epochs", 2}}), 4U);
  EXPECT_EQ(train({3, 4, 9}, {{"max_steps", 6}, {"lr_scheduler_type", "linear"}}), 6U);
  EXPECT_EQ(train({3}, {{"max_steps", 6}}), 2U) << "a stream that cannot start again ends the run";
  EXPECT_TRUE(fails<ArgumentError>([&] { train({3}, {{"lr_scheduler_type", "linear"}}); }, {"max_steps"}));
  EXPECT_TRUE(fails<DataError>([&] { train({}, {}); }, {"no batch"}));
}

TEST(Intervals, GoByStepByEpochOrNever) {
  const auto steps = [](const JsonObject& changes, const std::string& key) {
    Trainer trainer(line_config(5, changes));
    trainer.train();
    return logged_steps(trainer, key);
  };
  EXPECT_THAT(steps({{"logging_steps", 2}, {"logging_first_step", true}}, "loss"), ElementsAre(1, 2, 4));
  EXPECT_THAT(steps({{"logging_steps", 0.3}, {"max_steps", 10}}, "loss"), ElementsAre(3, 6, 9));
  EXPECT_THAT(steps({{"logging_strategy", "epoch"}, {"max_steps", 12}}, "loss"), ElementsAre(5, 10, 12));
  EXPECT_THAT(steps({{"logging_strategy", "no"}}, "loss"), IsEmpty());
  EXPECT_THAT(steps({}, "eval_loss"), IsEmpty());
  EXPECT_THAT(steps({{"eval_strategy", "steps"}, {"logging_steps", 2}}, "eval_loss"), ElementsAre(2, 4, 5));
  EXPECT_THAT(steps({{"eval_strategy", "steps"}, {"eval_delay", 4}, {"eval_on_start", true}}, "eval_loss"),
              ElementsAre(0, 4, 5));
  EXPECT_THAT(steps({{"eval_strategy", "epoch"}, {"max_steps", 7}}, "eval_loss"), ElementsAre(5, 7));
  EXPECT_THAT(steps({{"eval_strategy", "epoch"}, {"eval_delay", 9}, {"max_steps", 7}}, "eval_loss"), ElementsAre(7));
}

TEST(Errors, AModelWithNoLossIsToldWhatItReturnedAndWhatItWasGiven) {
  TrainerConfig config = net_config();
  const TensorDict data = small_data(8);
  config.train_dataset = tensor_dataset({{"inputs", data["inputs"]}, {"target", data["labels"]}});
  Trainer trainer(config);
  for (const std::function<void()>& action :
       {std::function<void()>([&] { trainer.train(); }), {[&] { trainer.evaluate(config.train_dataset); }}}) {
    EXPECT_TRUE(
        fails<ModelError>(action, {"no loss", "predictions: float32[8, 3]", "inputs: float32[8, 4]", "target"}));
  }
}

TEST(Errors, OtherMistakesAreNamed) {
  const auto train_with = [](const std::function<void(TrainerConfig&)>& change) {
    return [change] {
      TrainerConfig config = net_config();
      change(config);
      trained_weights(config);
    };
  };
  const auto losing = [&](const std::function<at::Tensor(at::Tensor)>& loss) {
    return train_with([loss](TrainerConfig& config) {
      config.model = supervised(small_net(), [loss](const auto& x, const auto& /*labels*/) { return loss(x); });
    });
  };
  EXPECT_TRUE(fails<ModelError>(losing([](const auto& x) { return x; }), {"one number", "float32[8, 3]"}));
  EXPECT_TRUE(fails<ModelError>(losing([](const auto& x) { return x.detach().sum(); }), {"trainable parameter"}));
  EXPECT_TRUE(
      fails<ModelError>(losing([](const auto& x) { return x.mm(x); }), {"inputs: float32[8, 4]", "multiplied"}));
  EXPECT_TRUE(fails<ArgumentError>(train_with([](auto& c) { c.train_dataset = {}; }), {"train_dataset"}));
  EXPECT_TRUE(fails<DataError>(train_with([](auto& c) { c.train_dataset = line_dataset({}); }), {"no batch"}));
  EXPECT_TRUE(
      fails<IoError>(train_with([](auto& c) { c.args.output_dir = source_path("LICENSE/run"); }), {"LICENSE/run"}));
  EXPECT_TRUE(fails<ModelError>(train_with([](auto& c) { c.model = supervised(torch::nn::ReLU(), "mse"); }),
                                {"no trainable parameter"}));
  EXPECT_TRUE(fails<ArgumentError>(train_with([](auto& c) {
                                     c.eval_dataset = {};
                                     c.args.eval_strategy = IntervalStrategy::Epoch;
                                   }),
                                   {"no eval_dataset"}));
}

TEST(Errors, AWorkersExceptionReachesTheCallerWithTheSamplesIndex) {
  TrainerConfig config = line_config(0, {{"dataloader_num_workers", 3}, {"per_device_train_batch_size", 4}});
  config.train_dataset = make_dataset(100, [](int64_t index, Rng& /*rng*/) {
    return index != 37 ? line_batch({1}) : throw std::out_of_range("a corrupt image");
  });
  const auto spy = std::make_shared<EventSpy>();
  config.callbacks = {spy};
  Trainer trainer(config);
  EXPECT_TRUE(fails<DataError>([&] { trainer.train(); }, {"sample 37", "a corrupt image"}));
  EXPECT_EQ(trainer.state().global_step, 9);
  EXPECT_EQ(spy->events().back(), "cleanup");
  EXPECT_FALSE(trainer.state().in_training);
}

TEST(Repeatability, TheSeedAloneDecidesTheRun) {
  const TensorDict plain = trained_weights(net_config());
  const TrainerConfig disturbed = net_config({{"dataloader_num_workers", 2}});
  torch::rand({10});
  EXPECT_TRUE(are_close(trained_weights(disturbed), plain));
  EXPECT_FALSE(are_close(trained_weights(net_config({{"seed", 1}, {"data_seed", 42}})), plain));
  EXPECT_FALSE(are_close(trained_weights(net_config({{"data_seed", 1}})), plain));
}

TEST(Repeatability, EvaluationLeavesTrainingAlone) {
  TrainerConfig config = net_config({{"eval_strategy", "steps"}, {"eval_on_start", true}});
  config.callbacks = {at_event("prediction_step", [](const CallbackContext& /*context*/) { torch::rand({3}); })};
  EXPECT_TRUE(are_close(trained_weights(config), trained_weights(net_config())));
}

TEST(Modes, AFrozenBatchNormStaysFrozenThroughEvaluations) {
  torch::nn::Sequential net = small_net();
  net[1]->eval();
  TrainerConfig config = net_config({{"eval_strategy", "epoch"}});
  config.model = supervised(net, "cross_entropy");
  config.callbacks = {
      at_event("prediction_step", [&](const CallbackContext& /*context*/) { EXPECT_FALSE(net[3]->is_training()); })};
  EXPECT_TRUE(are_close(trained_weights(config)["1.running_mean"], at::zeros({16})));
  EXPECT_FALSE(net[1]->is_training());
  EXPECT_TRUE(net[3]->is_training());
}

TEST(Modes, ALinearProbeKeepsItsBodyInEvaluationMode) {
  const TrainerConfig config = net_config();
  unwrap_model(*config.model).eval();
  unwrap_model(*config.model).children()[4]->train();
  EXPECT_TRUE(are_close(trained_weights(config)["1.running_mean"], at::zeros({16})));
}

TEST(Modes, AModelInEvaluationModeTrainsAndIsPutBack) {
  const TrainerConfig config = net_config();
  config.model->set_training(false);
  EXPECT_TRUE(are_close(trained_weights(config), trained_weights(net_config())));
  EXPECT_FALSE(config.model->is_training());
}

TEST(Guest, TrainsUnderTheHostsInferenceModeAndRestoresIt) {
  const TensorDict plain = trained_weights(net_config());
  TrainerConfig config = net_config();
  const c10::InferenceMode inference;
  config.train_dataset = tensor_dataset(small_data(64));
  EXPECT_TRUE(are_close(trained_weights(config), plain));
  EXPECT_TRUE(c10::InferenceMode::is_enabled());
  EXPECT_FALSE(c10::GradMode::is_enabled());
  EXPECT_TRUE(fails<ModelError>([] { trained_weights(net_config()); }, {"0.weight", "InferenceMode"}));
}

TEST(Guest, RestoresTheThreadCountAndRegistersNoLogger) {
  const int before = at::get_num_threads();
  TrainerConfig config = line_config(1, {{"num_threads", before == 1 ? 2 : 1}});
  int during = before;
  config.callbacks = {
      at_event("step_end", [&](const CallbackContext& /*context*/) { during = at::get_num_threads(); })};
  trained_weights(config);
  EXPECT_NE(during, before);
  EXPECT_EQ(at::get_num_threads(), before);
  Trainer trainer(config);
  TrainingRun run = trainer.begin();
  run.step(line_batch({1}));
  EXPECT_EQ(at::get_num_threads(), before) << "also between the steps of a run";
  EXPECT_EQ(spdlog::get("stoker"), nullptr);
}

TEST(Guest, TwoTrainersCanRunOnTwoThreadsWithoutTouchingTheGlobalGenerator) {
  const auto config = [] {
    TrainerConfig made = net_config({{"manage_global_rng", false}, {"eval_strategy", "epoch"}});
    unwrap_model(*made.model).children()[3]->eval();
    return made;
  };
  const TensorDict alone = trained_weights(config());
  const TrainerConfig first = config();
  const TrainerConfig second = config();
  const at::Tensor generator_before = at::globalContext().defaultGenerator(at::kCPU).get_state();
  std::future<void> other = std::async(std::launch::async, [&] { trained_weights(first); });
  trained_weights(second);
  other.get();
  EXPECT_TRUE(are_close(state_dict(*first.model), alone));
  EXPECT_TRUE(are_close(state_dict(*second.model), alone));
  EXPECT_TRUE(at::globalContext().defaultGenerator(at::kCPU).get_state().equal(generator_before));
}

TEST(OutputFolder, HoldsTheWeightsTheStateAndTheResults) {
  const TempFolder folder;
  Trainer trainer(net_config({{"output_dir", folder / "run"}, {"eval_strategy", "epoch"}}));
  const TrainOutput output = trainer.train();
  EXPECT_TRUE(are_close(load_safetensors(folder / "run/model.safetensors").tensors, state_dict(trainer.model())));
  const auto state = nlohmann::json::parse(read_bytes(folder / "run/trainer_state.json"));
  EXPECT_EQ(state["global_step"], 24);
  EXPECT_EQ(state["epoch"], 3.0);
  for (const char* key : {"loss", "grad_norm", "learning_rate", "epoch", "step"}) {
    EXPECT_TRUE(state["log_history"][0].contains(key)) << key;
  }
  trainer.save_metrics({{"extra", 1}});
  const auto results = nlohmann::json::parse(read_bytes(folder / "run/all_results.json"));
  EXPECT_EQ(results["train_loss"], output.training_loss);
  EXPECT_EQ(results["eval_loss"], logged(trainer, "eval_loss").back());
  EXPECT_NEAR(results["train_samples_per_second"].get<double>() * results["train_runtime"].get<double>(), 192, 1e-6);
  EXPECT_EQ(results["extra"], 1);
}

std::vector<double> rates_of_second_run(const JsonObject& changes, const std::function<void(Trainer&)>& between) {
  Trainer trainer(line_config(2, changes));
  trainer.train();
  between(trainer);
  trainer.train();
  return logged(trainer, "learning_rate");
}

TEST(SeveralRuns, EachMayHaveItsOwnData) {
  Trainer trainer({.model = std::make_shared<LineModel>(), .args = sgd_args(), .train_dataset = line_dataset({1, 1})});
  trainer.train();
  trainer.set_train_dataset(line_dataset({5}));
  EXPECT_EQ(trainer.train().global_step, 1);
  EXPECT_EQ(trainer.model().named_parameters()["w"].item<double>(), -7);
  const TrainingRun run = trainer.begin();
  EXPECT_TRUE(fails<ArgumentError>([&] { trainer.set_train_dataset(line_dataset({1})); }, {"between runs"}));
}

TEST(SeveralRuns, TheScheduleGoesOnUnlessItIsResetOrFittedToOneRun) {
  const JsonObject warming = {{"lr_scheduler_type", "constant_with_warmup"}, {"warmup_steps", 4}};
  const auto nothing = [](Trainer& /*trainer*/) {};
  EXPECT_THAT(rates_of_second_run(warming, nothing), ElementsAre(0.5, 0.75));
  EXPECT_THAT(rates_of_second_run(warming, &Trainer::reset_lr_scheduler), ElementsAre(0, 0.25));
  EXPECT_THAT(rates_of_second_run({{"lr_scheduler_type", "linear"}}, nothing), ElementsAre(1, 0.5));
  EXPECT_THAT(rates_of_second_run({{"lr_scheduler_type", R"({"name_": "polynomial", "lr_end": 0.5})"}}, nothing),
              ElementsAre(1, 0.75));
}

TEST(SeveralRuns, EachGetsAnotherOrderOfTheData) {
  TrainerConfig config = line_config(0, {{"max_steps", 3}, {"train_sampling_strategy", "random"}});
  config.train_dataset = tensor_dataset({{"x", at::arange(1.0, 100.0, at::kDouble)}});
  Trainer trainer(config);
  trainer.train();
  const std::vector<double> first = logged(trainer, "grad_norm");
  trainer.train();
  EXPECT_NE(logged(trainer, "grad_norm"), first);
}

TEST(SeveralRuns, IncrementalLoggingKeepsStepsRisingWhileEachScheduleCountsFromZero) {
  Trainer trainer(line_config(
      2, {{"incremental_logging", true}, {"lr_scheduler_type", "constant_with_warmup"}, {"warmup_steps", 2}}));
  for (int call = 0; call < 3; ++call) {
    EXPECT_EQ(trainer.train().global_step, 2);
    trainer.evaluate();
  }
  EXPECT_THAT(logged_steps(trainer, "loss"), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(logged(trainer, "learning_rate"), ElementsAre(0, 0.5, 0, 0.5, 0, 0.5));
  EXPECT_THAT(logged_steps(trainer, "eval_loss"), ElementsAre(2, 4, 6));
}

TEST(SeveralRuns, TheOptimizerIsKeptUntilTheTrainableParametersChange) {
  Trainer trainer(net_config({{"max_steps", 2}}));
  const at::Tensor first_layer = trainer.model().named_parameters()["0.weight"].requires_grad_(false);
  const at::Tensor initial = first_layer.clone();
  trainer.train();
  const std::shared_ptr<Optimizer> optimizer = trainer.optimizers().front().optimizer;
  trainer.train();
  EXPECT_EQ(&trainer.optimizer(), optimizer.get());
  EXPECT_TRUE(are_close(first_layer, initial));
  first_layer.requires_grad_(true);
  trainer.train();
  EXPECT_FALSE(are_close(first_layer, initial));
}

TEST(PushedBatches, GiveTheSameRunAsTrain) {
  const JsonObject changes = {
      {"gradient_accumulation_steps", 3}, {"train_sampling_strategy", "sequential"}, {"eval_strategy", "epoch"}};
  const auto with_spy = [&](const std::shared_ptr<EventSpy>& spy) {
    TrainerConfig config = net_config(changes);
    config.callbacks = {spy};
    return config;
  };
  const auto looped = std::make_shared<EventSpy>();
  const TensorDict expected = trained_weights(with_spy(looped));

  const auto pushed = std::make_shared<EventSpy>();
  Trainer trainer(with_spy(pushed));
  const auto loader = make_loader(trainer.config().train_dataset.dataset());
  TrainingRun run = trainer.begin({.batches_per_epoch = 8});
  while (!run.should_stop()) {
    const BatchReader next = loader->open(0);
    while (const std::optional<Batch> batch = next()) {
      run.step(*batch);
    }
  }
  EXPECT_EQ(run.finish().global_step, 9);
  EXPECT_TRUE(are_close(state_dict(trainer.model()), expected));
  EXPECT_EQ(pushed->events(), looped->events());
}

TEST(PushedBatches, ReportEachWindowAndFinishTheLastOne) {
  Trainer trainer(line_config(0, {{"gradient_accumulation_steps", 2}}));
  TrainingRun run = trainer.begin();
  EXPECT_FALSE(run.step(line_batch({1})).has_value());
  EXPECT_EQ(run.step(line_batch({3})).value_or(StepOutput()).grad_norm(), 2);
  const TensorDict snapshot = run.snapshot();
  run.step(line_batch({5}));
  EXPECT_TRUE(fails<ArgumentError>([&] { trainer.begin(); }, {"already has a run"}));
  EXPECT_EQ(run.finish().global_step, 2);
  EXPECT_EQ(state_dict(trainer.model())["w"].item<double>(), -7);
  EXPECT_EQ(snapshot["w"].item<double>(), -2);
  EXPECT_TRUE(fails<ArgumentError>([&] { run.step(line_batch({1})); }, {"has finished"}));
}

TEST(PushedBatches, ABadBatchCostsOnlyItsWindow) {
  Trainer trainer(line_config(0, {{"gradient_accumulation_steps", 2}}));
  TrainingRun run = trainer.begin();
  run.step(line_batch({100}));
  EXPECT_THROW(run.step({{"y", at::ones({1})}}), DataError);
  run.step_window(std::vector{line_batch({1}), line_batch({2}), line_batch({3})});
  EXPECT_EQ(run.finish().global_step, 1);
  EXPECT_DOUBLE_EQ(state_dict(trainer.model())["w"].item<double>(), -2);
}

TEST(PushedBatches, AnAbandonedRunLeavesNothingBehind) {
  const TempFolder folder;
  Trainer trainer(net_config({{"output_dir", folder.path()}, {"gradient_accumulation_steps", 2}, {"max_steps", 5}}));
  const TensorDict before = copy_state_dict(trainer.model());
  trainer.begin().step(small_data(8));
  EXPECT_TRUE(are_close(state_dict(trainer.model()), before));
  EXPECT_FALSE(trainer.model().named_parameters()["0.weight"].grad().defined());
  EXPECT_FALSE(std::filesystem::exists(folder / "model.safetensors"));
  EXPECT_EQ(trainer.train().global_step, 5);
}

TEST(PushedBatches, CanKeepABoundedHistory) {
  Trainer trainer(line_config(0, {{"max_log_history", 3}}));
  TrainingRun run = trainer.begin();
  for (int i = 0; i < 50; ++i) {
    run.step(line_batch({1}));
  }
  EXPECT_THAT(logged_steps(trainer, "loss"), ElementsAre(48, 49, 50));
}

}  // namespace
}  // namespace stoker::test
