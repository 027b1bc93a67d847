#include <csignal>
#include <thread>

#include <torch/csrc/jit/api/module.h>

#include "support/models.h"

namespace stoker::test {
namespace {

using MakeConfig = std::function<TrainerConfig(const std::string& folder)>;

/// The log without its timings.
std::vector<Metrics> untimed_log(const Trainer& trainer) {
  std::vector<Metrics> log(trainer.state().log_history.begin(), trainer.state().log_history.end());
  for (Metrics& entry : log) {
    std::erase_if(entry, [](const auto& figure) {
      return figure.first.ends_with("_runtime") || figure.first.ends_with("_second");
    });
  }
  return log;
}

/// Interrupts a run at each step in turn, and resumes it in a new Trainer. Then does so from each saved checkpoint, as
/// after a crash.
void expect_exact_resumes(const MakeConfig& make) {
  const TempFolder whole;
  Trainer unbroken(make(whole.path()));
  const int64_t steps = unbroken.train().global_step;
  const auto expect_same_end = [&](const TempFolder& folder, const std::string& checkpoint) {
    Trainer resumed(make(folder.path()));
    set_seed(99);
    resumed.train({.resume_from_checkpoint = checkpoint});
    EXPECT_TRUE(resumed.state().resumed);
    EXPECT_TRUE(read_bytes(folder / "model.safetensors") == read_bytes(whole / "model.safetensors"));
    EXPECT_EQ(untimed_log(resumed), untimed_log(unbroken));
    EXPECT_EQ(resumed.state().best_global_step, unbroken.state().best_global_step);
  };
  ASSERT_GT(steps, 3);
  for (int64_t step = 1; step < steps; ++step) {
    SCOPED_TRACE("interrupted at step " + std::to_string(step));
    const TempFolder folder;
    TrainerConfig config = make(folder.path());
    config.callbacks.push_back(interrupt_at(step));
    ASSERT_TRUE(Trainer(config).train().interrupted);
    expect_same_end(folder, "auto");
  }
  for (const int64_t step : checkpoints_in(whole.path())) {
    SCOPED_TRACE("from the checkpoint of step " + std::to_string(step));
    expect_same_end(TempFolder(), whole / ("checkpoint-" + std::to_string(step)));
  }
}

MakeConfig with(const JsonObject& changes, const std::function<void(TrainerConfig&)>& adjust = {}) {
  return [=](const std::string& folder) {
    TrainerConfig config = saving_config(folder, changes);
    if (adjust) {
      adjust(config);
    }
    return config;
  };
}

TEST(ExactResume, WithDropoutAndEvaluationByStep) {
  expect_exact_resumes(
      with({{"eval_strategy", "steps"}, {"logging_steps", 2}, {"save_steps", 1}, {"eval_on_start", true}}));
}

TEST(ExactResume, WithEverythingByEpochAndARunThatEndsInsideOne) {
  expect_exact_resumes(
      with({{"eval_strategy", "epoch"}, {"logging_strategy", "epoch"}, {"save_strategy", "epoch"}, {"max_steps", 8}}));
}

TEST(ExactResume, WithSavesByStepAndAPlateauAndTheBestModelByEpoch) {
  const JsonObject changes = {{"eval_strategy", "epoch"},
                              {"save_steps", 3},
                              {"load_best_model_at_end", true},
                              {"greater_is_better", true},
                              {"lr_scheduler_type", R"({"name_": "reduce_lr_on_plateau", "patience": 0})"},
                              {"save_in_background", true}};
  expect_exact_resumes(with(changes));
}

TEST(ExactResume, WithTheBestModelOffTheSavingStepsOrInMemory) {
  for (const char* strategy : {"steps", "no"}) {
    expect_exact_resumes(with({{"eval_strategy", "steps"},
                               {"eval_steps", 3},
                               {"save_steps", 4},
                               {"save_strategy", strategy},
                               {"load_best_model_at_end", true},
                               {"greater_is_better", true}}));
  }
}

TEST(ExactResume, WithEarlyStopping) {
  expect_exact_resumes(
      with({{"eval_strategy", "steps"}, {"save_steps", 1}, {"greater_is_better", true}}, [](TrainerConfig& config) {
        config.callbacks = {std::make_shared<EarlyStoppingCallback>(EarlyStoppingOptions{.patience = 4})};
      }));
}

TEST(ExactResume, WithEveryStockTorchOptimizer) {
  namespace optim = torch::optim;
  using Parameters = std::vector<at::Tensor>;
  const std::vector<std::function<std::shared_ptr<optim::Optimizer>(const Parameters&)>> makers = {
      [](const Parameters& p) { return std::make_shared<optim::Adam>(p, optim::AdamOptions(0.05).amsgrad(true)); },
      [](const Parameters& p) { return std::make_shared<optim::AdamW>(p, 0.05); },
      [](const Parameters& p) { return std::make_shared<optim::SGD>(p, optim::SGDOptions(0.05).momentum(0.9)); },
      [](const Parameters& p) {
        return std::make_shared<optim::RMSprop>(p, optim::RMSpropOptions(0.01).centered(true));
      },
      [](const Parameters& p) {
        return std::make_shared<optim::Adagrad>(p, optim::AdagradOptions(0.05).lr_decay(0.1));
      },
      [](const Parameters& p) {
        return std::make_shared<optim::LBFGS>(p, optim::LBFGSOptions(0.1).max_iter(3).history_size(4));
      },
  };
  for (const auto& make : makers) {
    expect_exact_resumes(with({{"max_steps", 4}}, [&](TrainerConfig& config) {
      config.optimizer = torch_optimizer(make(config.model->named_parameters().tensors()));
    }));
  }
}

TEST(ExactResume, WithAShuffledStreamAndWorkers) {
  const auto rows = make_stream([](const StreamPass& /*pass*/) -> SampleReader {
    return [data = small_data(18), next = int64_t{0}]() mutable -> std::optional<Sample> {
      const int64_t row = next++;
      return row < 18 ? std::optional(Sample{{"inputs", data["inputs"][row]}, {"labels", data["labels"][row]}})
                      : std::nullopt;
    };
  });
  expect_exact_resumes(
      with({{"shuffle_buffer_size", 5}, {"dataloader_num_workers", 2}, {"max_steps", 7}, {"eval_strategy", "epoch"}},
           [&](TrainerConfig& config) { config.train_dataset = rows; }));
}

TEST(ExactResume, WithATorchLoaderThatShufflesWithTheGlobalGenerator) {
  struct Rows : torch::data::datasets::Dataset<Rows> {
    torch::data::Example<> get(size_t index) override {
      const auto row = static_cast<int64_t>(index);
      return {data["inputs"][row], data["labels"][row]};
    }
    std::optional<size_t> size() const override { return 20; }
    TensorDict data = small_data(20);
  };
  expect_exact_resumes(with({}, [](TrainerConfig& config) {
    config.train_dataset = torch_loader(torch::data::make_data_loader(Rows(), 4), {.num_batches = 5});
  }));
}

TEST(ExactResume, WithATorchScriptModule) {
  expect_exact_resumes(with({}, [](TrainerConfig& config) {
    torch::jit::Module module("Net");
    module.register_parameter("weight", at::arange(12.0).cos().view({4, 3}).requires_grad_(), /*is_buffer=*/false);
    module.define("def forward(self, x):\n  return torch.dropout(x.mm(self.weight).tanh() * 3 + 1, 0.2, True)\n");
    config.model = supervised(module, "cross_entropy");
  }));
}

TEST(ExactResume, WithCallbacksThatCountEventsAndDrawRandomNumbers) {
  /// Shrinks the weights by an amount that depends on how many epochs it has seen, and by chance.
  struct Meddler : Callback {
    void on_epoch_begin(const CallbackContext& context) override {
      state_dict(context.model)["0.weight"].mul_(1 - (torch::rand({}) * 0.1 * ++epochs));
    }
    void on_save(const CallbackContext& /*context*/, const std::filesystem::path& /*checkpoint*/) override {
      torch::rand({5});
    }
    void save_state(SavedState& state) const override { state.values.set("epochs", epochs); }
    void load_state(const SavedState& state) override { epochs = state.values.get<int64_t>("epochs"); }
    int64_t epochs = 0;
  };
  expect_exact_resumes(with({}, [](TrainerConfig& config) { config.callbacks = {std::make_shared<Meddler>()}; }));
}

/// A `LineModel` on `size` samples, which notes the index of each that is read.
TrainerConfig noting_config(const std::string& folder, int64_t size, std::vector<int64_t>& read,
                            const JsonObject& changes) {
  TrainerConfig config{.model = std::make_shared<LineModel>(), .args = sgd_args(changes)};
  config.args.update({{"output_dir", folder}, {"resume_from_checkpoint", "auto"}, {"logging_strategy", "no"}});
  config.train_dataset = make_dataset(size, [&read](int64_t index, Rng& /*rng*/) {
    read.push_back(index);
    return line_batch({1});
  });
  return config;
}

void train_until(TrainerConfig config, int64_t step) {
  config.callbacks.push_back(interrupt_at(step));
  Trainer(config).train();
}

TEST(DataPosition, TheSamplesBeforeAndAfterAStopJoinIntoTheUnbrokenList) {
  const JsonObject changes = {
      {"num_train_epochs", 3}, {"per_device_train_batch_size", 2}, {"train_sampling_strategy", "random"}};
  std::vector<int64_t> unbroken;
  Trainer(noting_config(TempFolder().path(), 9, unbroken, changes)).train();
  const TempFolder folder;
  std::vector<int64_t> joined;
  train_until(noting_config(folder.path(), 9, joined, changes), 7);
  EXPECT_EQ(joined.size(), 13U);
  Trainer(noting_config(folder.path(), 9, joined, changes)).train();
  EXPECT_EQ(joined, unbroken);
}

TEST(DataPosition, ResumingReadsNoneOfTheBatchesAlreadyDone) {
  const TempFolder folder;
  std::vector<int64_t> read;
  train_until(noting_config(folder.path(), 1000, read, {}), 900);
  read.clear();
  Trainer(noting_config(folder.path(), 1000, read, {})).train();
  EXPECT_EQ(read, to_vector(at::arange(900, 1000)));
}

TEST(DataPosition, IsKeptInSamplesWhereTheBatchSizeChanges) {
  const TempFolder folder;
  std::vector<int64_t> read;
  train_until(noting_config(folder.path(), 12, read, {{"per_device_train_batch_size", 3}}), 2);
  Trainer(noting_config(folder.path(), 12, read, {{"per_device_train_batch_size", 2}, {"allow_inexact_resume", true}}))
      .train();
  EXPECT_EQ(read, to_vector(at::arange(12)));
}

TEST(OptimizerState, LoadsTwiceIntoOneBuiltWithOtherRates) {
  for (const char* name : {"adamw", "rmsprop"}) {
    const auto parameters = [] { return std::vector{at::ones({2}).requires_grad_(), at::ones({3}).requires_grad_()}; };
    const auto step = [](Optimizer& optimizer, double gradient) {
      for (const at::Tensor& parameter : optimizer.parameters()) {
        parameter.detach().fill_(1);
        parameter.mutable_grad() = at::full_like(parameter, gradient);
      }
      optimizer.step();
      return at::cat(optimizer.parameters());
    };
    const std::vector first = parameters();
    const auto saved = get_optimizer(
        name, {{.parameters = {first[0]}, .learning_rate = 0.1}, {.parameters = {first[1]}, .learning_rate = 0.01}});
    step(*saved, 3);
    SavedState state;
    saved->save_state(state);

    const std::vector second = parameters();
    const auto loaded =
        get_optimizer(name, {{.parameters = {second[0]}}, {.parameters = {second[1]}}}, {.learning_rate = 1});
    loaded->load_state(state);
    step(*loaded, 100);
    loaded->load_state(state);
    loaded->set_lr_factor(1);
    EXPECT_THAT(loaded->learning_rates(), ElementsAre(0.1, 0.01)) << name;
    const at::Tensor next = step(*loaded, -1);
    EXPECT_TRUE(are_close(next, step(*saved, -1))) << name;
  }
}

struct Forgetful : torch::optim::SGD {
  using SGD::SGD;
  void load(torch::serialize::InputArchive& /*archive*/) override {}
};
struct Silent : Forgetful {
  using Forgetful::Forgetful;
  void save(torch::serialize::OutputArchive& /*archive*/) const override {}
};

template <class Own>
TrainerConfig with_own_optimizer(const std::string& folder, const JsonObject& changes) {
  TrainerConfig config = saving_config(folder, changes);
  config.optimizer = torch_optimizer(
      std::make_shared<Own>(config.model->named_parameters().tensors(), torch::optim::SGDOptions(0.1).momentum(0.9)));
  return config;
}

TEST(OptimizerState, OneThatSavesNothingIsRefusedBeforeTrainingWhenCheckpointsAreOn) {
  const TempFolder folder;
  Trainer refused(with_own_optimizer<Silent>(folder.path(), {}));
  EXPECT_TRUE(fails<ArgumentError>([&] { refused.train(); }, {"writes nothing", "save_only_model"}));
  EXPECT_EQ(refused.state().global_step, 0);
  EXPECT_EQ(Trainer(with_own_optimizer<Silent>(folder / "a", {{"save_only_model", true}})).train().global_step, 9);
  train_until(with_own_optimizer<Silent>(folder / "b", {{"save_strategy", "no"}}), 3);
  EXPECT_THAT(checkpoints_in(folder / "b"), ElementsAre(3)) << "an interruption still keeps the weights";
}

TEST(OptimizerState, OneThatLoadsNothingIsCaught) {
  const TempFolder folder;
  train_until(with_own_optimizer<Forgetful>(folder.path(), {}), 3);
  Trainer trainer(with_own_optimizer<Forgetful>(folder.path(), {{"resume_from_checkpoint", "auto"}}));
  EXPECT_TRUE(fails<ArgumentError>([&] { trainer.train(); }, {"did not restore", "momentum_buffer"}));
}

TEST(CallbackState, PatienceGoesOnAfterAResume) {
  const TempFolder folder;
  const auto config = [&](const std::vector<double>& scores) {
    TrainerConfig made = saving_config(folder.path(), {{"eval_strategy", "steps"},
                                                       {"eval_steps", 2},
                                                       {"max_steps", 20},
                                                       {"metric_for_best_model", "eval_score"},
                                                       {"greater_is_better", false},
                                                       {"resume_from_checkpoint", "auto"}});
    made.compute_metrics = scripted_score(scores);
    made.callbacks = {std::make_shared<EarlyStoppingCallback>(EarlyStoppingOptions{.patience = 3})};
    return made;
  };
  train_until(config({1.0, 1.1, 1.2}), 7);
  EXPECT_EQ(Trainer(config({1.3})).train().global_step, 8);
}

TEST(CallbackState, ARunThatACallbackEndedStaysEndedUnlessToldToGoOn) {
  const TempFolder folder;
  TrainerConfig first = saving_config(folder.path());
  first.callbacks = {at_event(
      "step_end", [](const CallbackContext& c) { c.control.should_training_stop = c.state.global_step == 5; })};
  Trainer(first).train();
  const auto resume = [&](bool goes_on) {
    return Trainer(
               saving_config(folder.path(), {{"resume_from_checkpoint", "auto"}, {"allow_inexact_resume", goes_on}}))
        .train();
  };
  EXPECT_EQ(resume(false).global_step, 5);
  EXPECT_EQ(resume(true).global_step, 9);
}

TEST(RegisteredState, IsRestoredAndMustBeRegisteredAgain) {
  const TempFolder folder;
  const auto train = [&](const at::Tensor& value, const std::string& name) {
    Trainer trainer(saving_config(folder.path(), {{"resume_from_checkpoint", "auto"}}));
    trainer.register_state(name, tensor_state({{"value", value}}));
    trainer.train();
    return value;
  };
  train(at::full({2}, 7), "teacher");
  EXPECT_TRUE(are_close(train(at::zeros({2}), "teacher"), at::full({2}, 7)));
  EXPECT_TRUE(
      fails<ArgumentError>([&] { train(at::zeros({2}), "pupil"); }, {"no state for 'user/pupil'", "'user/teacher'"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { train(at::zeros({3}), "teacher"); }, {"user/teacher", "float32[3]"}));
}

TEST(ChangedSettings, AreRefusedWithBothValuesUnlessToldToGoOn) {
  const TempFolder folder;
  train_until(saving_config(folder.path()), 4);
  const auto resume = [&](const JsonObject& changes, int64_t rows = 20) {
    const TempFolder other;
    TrainerConfig config = saving_config(other.path(), changes);
    config.train_dataset = tensor_dataset(small_data(rows));
    Trainer trainer(config);
    trainer.train({.resume_from_checkpoint = folder / "checkpoint-4"});
    return logged(trainer, "learning_rate");
  };
  EXPECT_TRUE(fails<ArgumentError>(
      [&] { resume({{"learning_rate", 0.5}, {"seed", 1}}); },
      {"learning_rate was 0.05, and is now 0.5", "seed was 42, and is now 1", "allow_inexact_resume"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { resume({{"max_steps", 20}}); }, {"max_steps was -1, and is now 20"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { resume({}, 19); }, {"samples_per_epoch was 20, and is now 19"}));
  EXPECT_EQ(resume({{"logging_steps", 4}, {"dataloader_num_workers", 1}, {"eval_strategy", "epoch"}}).size(), 5U);
  EXPECT_DOUBLE_EQ(resume({{"learning_rate", 0.9}, {"allow_inexact_resume", true}}).at(4), 0.5);
  EXPECT_EQ(resume({{"optim", "rmsprop"}, {"allow_inexact_resume", true}}).size(), 9U);
}

TEST(ChangedSettings, ARunCanBeMadeLongerWhereItsRatesStayTheSame) {
  const TempFolder folder;
  const auto train = [&](const std::string& name, int64_t steps) {
    Trainer(saving_config(folder / name, {{"lr_scheduler_type", "constant"},
                                          {"max_steps", steps},
                                          {"save_strategy", "epoch"},
                                          {"resume_from_checkpoint", "auto"}}))
        .train();
    return read_bytes(folder / name + "/model.safetensors");
  };
  train("extended", 4);
  EXPECT_TRUE(train("extended", 8) == train("whole", 8));
}

TEST(ChangedSettings, ACheckpointOfOnlyTheModelResumesOnlyWhenToldTo) {
  const TempFolder folder;
  const JsonObject changes = {{"save_only_model", true}, {"resume_from_checkpoint", "auto"}};
  train_until(saving_config(folder.path(), changes), 4);
  EXPECT_THAT(load_safetensors(folder / "checkpoint-4/state.safetensors").tensors.names(),
              ::testing::Each(Not(HasSubstr("optimizer"))));
  TrainerConfig config = saving_config(folder.path(), changes);
  EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(config).train(); }, {"save_only_model"}));
  config.args.allow_inexact_resume = true;
  EXPECT_EQ(Trainer(config).train().global_step, 9);
}

TEST(ChangedModel, ItsDifferencesAreListedAndNothingChanges) {
  namespace nn = torch::nn;
  const TempFolder folder;
  train_until(saving_config(folder.path()), 2);
  TrainerConfig config = saving_config(folder.path(), {{"resume_from_checkpoint", "auto"}});
  config.model = supervised(nn::Sequential(nn::Linear(4, 8), nn::ReLU(), nn::Linear(8, 3)), "cross_entropy");
  const TensorDict before = copy_state_dict(*config.model);
  EXPECT_TRUE(fails<ModelError>(
      [&] { Trainer(config).train(); },
      {"checkpoint-2", "0.weight is float32[16, 4]", "missing: 2.weight", "unexpected: ", "1.running_mean"}));
  EXPECT_TRUE(are_close(state_dict(*config.model), before));
  EXPECT_THAT(checkpoints_in(folder.path()), ElementsAre(2));
}

TEST(WeightsAndRandomStateOnly, LeaveTheOptimizerAndTheScheduleFresh) {
  const TempFolder folder;
  at::Tensor next_draw;
  TrainerConfig first = saving_config(folder.path(), {{"max_steps", 4}, {"warmup_steps", 2}});
  first.callbacks = {at_event("save", [&](const CallbackContext& /*context*/) { next_draw = torch::rand({3}); })};
  Trainer(first).train();

  TrainerConfig second = saving_config(folder.path(), {{"save_total_limit", 1}, {"max_steps", 4}, {"warmup_steps", 2}});
  second.callbacks = {at_event("train_begin", [&](const CallbackContext& context) {
    EXPECT_TRUE(are_close(torch::rand({3}), next_draw));
    EXPECT_TRUE(are_close(state_dict(context.model), state_dict(*first.model)));
    SavedState moments;
    context.trainer.optimizer().save_state(moments);
    EXPECT_TRUE(moments.tensors.empty());
  })};
  Trainer trainer(second);
  trainer.load_model_trainer_states_from_checkpoint(folder / "checkpoint-4");
  trainer.train();
  EXPECT_THAT(logged(trainer, "learning_rate"), ElementsAre(0, 0.025, 0.05, 0.025));
  EXPECT_THAT(checkpoints_in(folder.path()), ElementsAre(2, 4, 8)) << "only its own checkpoints are rotated";
}

TEST(SeveralCalls, NeverOverwriteEachOthersCheckpointsAndResumeExactly) {
  const auto train_twice = [](const std::string& folder, int64_t interrupted_at) {
    TrainerConfig config =
        saving_config(folder, {{"max_steps", 4}, {"incremental_logging", true}, {"resume_from_checkpoint", "auto"}});
    config.callbacks = {at_event("step_end", [=](const CallbackContext& context) {
      if (context.state.total_steps() == interrupted_at) {
        context.trainer.request_stop();
      }
    })};
    Trainer trainer(config);
    while (!trainer.train().interrupted && trainer.state().run_index < 1) {
    }
    return untimed_log(trainer);
  };
  const TempFolder folder;
  const std::vector<Metrics> unbroken = train_twice(folder / "whole", -1);
  EXPECT_THAT(checkpoints_in(folder / "whole"), ElementsAre(2, 4, 6, 8));
  train_twice(folder / "broken", 5);
  EXPECT_EQ(verify_checkpoint(folder / "broken/checkpoint-5").run_index, 1);
  EXPECT_EQ(train_twice(folder / "broken", -1), unbroken);
}

TEST(Interruption, SavesWithoutEvaluatingAndWritesNoFinalWeights) {
  const TempFolder folder;
  TrainerConfig config =
      saving_config(folder.path(), {{"eval_strategy", "steps"}, {"eval_steps", 3}, {"save_strategy", "no"}});
  config.callbacks = {at_event("substep_end", [&](const CallbackContext& context) {
    if (context.state.global_step == 1) {
      std::thread([&] { context.trainer.request_stop(); }).join();
    }
  })};
  Trainer trainer(config);
  const TrainOutput output = trainer.train();
  EXPECT_TRUE(output.interrupted);
  EXPECT_EQ(output.global_step, 2);
  EXPECT_THAT(checkpoints_in(folder.path()), ElementsAre(2));
  EXPECT_THAT(logged(trainer, "eval_loss"), IsEmpty());
  EXPECT_FALSE(std::filesystem::exists(folder / "model.safetensors"));
  EXPECT_EQ(trainer.train({.resume_from_checkpoint = "auto"}).global_step, 9) << "the request does not outlive its run";
}

TEST(Interruption, ARequestAtTheLastStepHoldsForTheNextRun) {
  TrainerConfig config = saving_config("");
  config.callbacks = {interrupt_at(9)};
  Trainer trainer(config);
  EXPECT_FALSE(trainer.train().interrupted);
  const TrainOutput next = trainer.train();
  EXPECT_TRUE(next.interrupted);
  EXPECT_EQ(next.global_step, 0);
}

TEST(Interruption, ATimeLimitDoesTheSame) {
  const TempFolder folder;
  const TrainerConfig config =
      saving_config(folder.path(), {{"max_steps", 1e12}, {"max_train_seconds", 0.05}, {"save_strategy", "no"}});
  Trainer trainer(config);
  const TrainOutput output = trainer.train();
  EXPECT_TRUE(output.interrupted);
  EXPECT_EQ(checkpoints_in(folder.path()),
            output.global_step > 0 ? std::vector{output.global_step} : std::vector<int64_t>());
}

TEST(Interruption, SignalsAreCaughtOnlyOnRequestAndOnlyDuringTheRun) {
  static volatile std::sig_atomic_t hosts_handler_ran = 0;
  for (const int signal : {SIGINT, SIGTERM}) {
    const auto before = std::signal(signal, [](int /*signal*/) { hosts_handler_ran = 1; });
    for (const bool opts_in : {true, false}) {
      hosts_handler_ran = 0;
      const TempFolder folder;
      TrainerConfig config = saving_config(folder.path(), {{"stop_on_signal", opts_in}});
      config.callbacks = {at_event("substep_end", [=](const CallbackContext& /*context*/) { std::raise(signal); })};
      EXPECT_EQ(Trainer(config).train().global_step, opts_in ? 1 : 9);
      EXPECT_EQ(hosts_handler_ran == 1, !opts_in);
    }
    std::signal(signal, before);
  }
}

TEST(PushedBatches, CanBeSavedOnDemandAndResumed) {
  const TempFolder folder;
  const auto config = [&] {
    return TrainerConfig{
        .model = std::make_shared<LineModel>(),
        .args = sgd_args(
            {{"output_dir", folder.path()}, {"gradient_accumulation_steps", 2}, {"resume_from_checkpoint", "auto"}})};
  };
  {
    Trainer trainer(config());
    EXPECT_TRUE(fails<ArgumentError>([&] { trainer.save_checkpoint(); }, {"no run"}));
    TrainingRun run = trainer.begin();
    run.step(line_batch({1}));
    EXPECT_TRUE(fails<ArgumentError>([&] { trainer.save_checkpoint(); }, {"half a step"}));
    run.step(line_batch({3}));
    EXPECT_EQ(trainer.save_checkpoint(), folder / "checkpoint-1");
  }
  Trainer trainer(config());
  TrainingRun run = trainer.begin();
  EXPECT_EQ(run.batches_done_in_epoch(), 2);
  run.step(line_batch({5}));
  run.finish();
  EXPECT_EQ(state_dict(trainer.model())["w"].item<double>(), -7);
  EXPECT_EQ(trainer.save_checkpoint(), folder / "checkpoint-2");
}

}  // namespace
}  // namespace stoker::test
