// Whatever ends a run, its last whole step can be resumed.

#include <csignal>

#include "checkpoint/contents.h"
#include "support/events.h"
#include "support/models.h"

#ifndef _WIN32
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace stoker::test {
namespace {

struct Mishap : std::runtime_error {
  Mishap() : runtime_error("the coffee machine is out of memory") {}
};

/// It has dropout, an average, a loader that draws random numbers, and evaluations that steer the run. Only the last
/// step is saved as planned.
TrainerConfig rarely_saving_config(const std::string& folder, const JsonObject& changes = {}) {
  TrainerConfig config = saving_config(folder, {{"resume_from_checkpoint", "auto"},
                                                {"save_steps", 100},
                                                {"ema_decay", 0.5},
                                                {"per_device_eval_batch_size", 2},
                                                {"eval_strategy", "steps"},
                                                {"eval_steps", 2}});
  config.args.update(changes);
  config.args.lr_scheduler_type = {"reduce_lr_on_plateau", {{"patience", 1}, {"threshold", 0.9}}};
  config.data_collator = [](const std::vector<Sample>& samples) {
    const Batch batch = stack_samples(samples);
    batch["inputs"].add_(torch::randn_like(batch["inputs"]), 0.1);
    return batch;
  };
  config.callbacks = {std::make_shared<EarlyStoppingCallback>(EarlyStoppingOptions{.patience = 4, .threshold = 100})};
  return config;
}

/// Whether a new Trainer on `folder` resumes, and ends as an unbroken run does.
::testing::AssertionResult resumes_exactly(const std::string& folder, const JsonObject& changes = {}) {
  Trainer whole(rarely_saving_config(folder + "-whole", changes));
  whole.train();
  Trainer resumed(rarely_saving_config(folder, changes));
  resumed.train();
  if (!resumed.state().resumed || logged(resumed, "eval_loss") != logged(whole, "eval_loss") ||
      logged(resumed, "loss") != logged(whole, "loss")) {
    return ::testing::AssertionFailure() << "it started afresh, or its log differs";
  }
  return are_close(state_dict(resumed.model()), state_dict(whole.model()));
}

std::shared_ptr<EventSpy> once_at(const std::string& event, int64_t step,
                                  const std::function<void(const CallbackContext&)>& action) {
  return at_event(event, [=, is_done = std::make_shared<bool>()](const CallbackContext& context) {
    if (context.state.global_step >= step && !std::exchange(*is_done, true)) {
      action(context);
    }
  });
}

std::shared_ptr<EventSpy> failing_at(const std::string& event, int64_t step) {
  return once_at(event, step, [](const CallbackContext& /*context*/) { throw Mishap(); });
}

TEST(FailedRun, SavesItsLastWholeStepWhicheverEventThrows) {
  const TempFolder folder;
  for (const std::string event : {"epoch_begin", "step_begin", "substep_end", "pre_optimizer_step", "optimizer_step",
                                  "step_end", "log", "prediction_step", "evaluate", "epoch_end"}) {
    for (const int64_t step : {3, 4}) {  // The first is between epochs.
      const std::string output = folder / (event + std::to_string(step));
      TrainerConfig config = rarely_saving_config(output);
      config.callbacks.insert(config.callbacks.begin(), failing_at(event, step));
      Trainer trainer(config);
      EXPECT_THROW(trainer.train(), Mishap) << event;
      EXPECT_THAT(checkpoints_in(output), ElementsAre(trainer.state().global_step)) << event;
      EXPECT_TRUE(resumes_exactly(output)) << event << " at step " << step;
    }
  }
}

TEST(FailedRun, SavesTheStepBeforeOneInWhichTheModelOrTheDataThrows) {
  const TempFolder folder;
  TrainerConfig config = rarely_saving_config(folder / "model");
  const torch::nn::Sequential net = small_net();
  config.model = from_module(net, [own = supervised(net, "cross_entropy"), calls = 0](const Batch& batch) mutable {
    ModelOutput output = own->forward(batch);
    if (own->is_training() && ++calls == 9) {
      throw Mishap();
    }
    return output;
  });
  EXPECT_THROW(Trainer(config).train(), Mishap);
  EXPECT_THAT(checkpoints_in(folder / "model"), ElementsAre(4));
  EXPECT_TRUE(resumes_exactly(folder / "model"));

  config = rarely_saving_config(folder / "data");
  config.eval_data_collator = config.data_collator;
  config.data_collator = [own = config.data_collator, calls = std::make_shared<int>()](const auto& samples, Rng& rng) {
    return ++*calls == 12 ? throw Mishap() : own(samples, rng);
  };
  EXPECT_THROW(Trainer(config).train(), DataError);
  EXPECT_THAT(checkpoints_in(folder / "data"), ElementsAre(6));
  EXPECT_TRUE(resumes_exactly(folder / "data"));
}

TEST(FailedRun, SavesNothingThatWouldNotResumeExactlyAndDeletesNoCheckpoint) {
  const auto warning_after = [](const std::function<void(Trainer&)>& meddle) {
    const TempFolder folder;
    const LogCapture log;
    TrainerConfig config =
        rarely_saving_config(folder.path(), {{"save_steps", 4}, {"save_total_limit", 1}, {"log_level", "warning"}});
    config.logger = log.logger();
    Trainer trainer(config);
    meddle(trainer);
    trainer.add_callback(failing_at("pre_optimizer_step", 5));
    EXPECT_THROW(trainer.train(), Mishap);
    return fmt::format("{} {}", checkpoints_in(folder.path()), log.text());
  };
  EXPECT_TRUE(mentions(warning_after([](Trainer& /*trainer*/) {}), {"[4, 5]", "resume from"}));
  EXPECT_TRUE(mentions(warning_after([](Trainer& trainer) {
                         trainer.add_callback(at_event("step_begin", [](const CallbackContext& context) {
                           context.model.named_parameters()["0.bias"].detach().add_(0.1);
                         }));
                       }),
                       {"[4]", "changed weights"}));
  EXPECT_TRUE(mentions(warning_after([](Trainer& trainer) {
                         const at::Tensor count = at::zeros({});
                         trainer.register_state("count", tensor_state({{"steps", count}}));
                         trainer.add_callback(
                             at_event("step_begin", [count](const CallbackContext& /*context*/) { count.add_(1); }));
                       }),
                       {"[4]", "changed the tensors of 'user/count'"}));
}

TEST(FailedRun, PutsBackWhatACallbackDidAtTheStartOfTheStepOrElseSavesNothing) {
  struct LateCounter : Callback {
    std::string state_key() const override { return "late_counter"; }
    void on_step_begin(const CallbackContext& context) override { count += context.state.global_step >= 3 ? 1 : 0; }
    void save_state(SavedState& state) const override { state.values.set("count", count); }
    void load_state(const SavedState& state) override { count = state.values.get<int64_t>("count"); }
    int64_t count = 0;
  };
  const TempFolder folder;
  const auto counter = std::make_shared<LateCounter>();
  TrainerConfig config = saving_config(folder / "counted", {{"resume_from_checkpoint", "auto"}});
  config.callbacks = {counter, failing_at("pre_optimizer_step", 5)};
  EXPECT_THROW(Trainer(config).train(), Mishap);
  EXPECT_THAT(checkpoints_in(folder / "counted"), ElementsAre(2, 4, 5));
  Trainer(config).train();
  EXPECT_EQ(counter->count, 6);

  config = saving_config(folder / "cooled");
  config.callbacks = {
      once_at("step_begin", 5,
              [](const CallbackContext& context) { context.model.named_buffers()["1.running_var"].mul_(0.9); }),
      failing_at("pre_optimizer_step", 5)};
  EXPECT_THROW(Trainer(config).train(), Mishap);
  EXPECT_THAT(checkpoints_in(folder / "cooled"), ElementsAre(2, 4));
}

TEST(FailedRun, CountsAStepWhoseWeightsHaveMoved) {
  const auto model = std::make_shared<LineModel>();
  const auto later = std::make_shared<EventSpy>();
  Trainer trainer({.model = model, .args = sgd_args(), .callbacks = {failing_at("optimizer_step", 0), later}});
  TrainingRun run = trainer.begin();
  EXPECT_THROW(run.step(line_batch({1})), Mishap);
  EXPECT_EQ(model->w(), -1);
  EXPECT_EQ(trainer.state().global_step, 1);
  EXPECT_EQ(later->events().back(), "step_end");
  run.step(line_batch({1}));
  EXPECT_EQ(run.finish().global_step, 2);
}

TEST(FailedRun, PassesOnAnExceptionFromSaveStateAndOneThatOnlyReadsLikeAnAllocators) {
  struct Unsavable : Callback {
    void save_state(SavedState& /*state*/) const override { throw Mishap(); }
  };
  const TempFolder folder;
  Trainer trainer(saving_config(folder.path()));
  trainer.add_callback(std::make_shared<Unsavable>());
  EXPECT_THROW(trainer.train(), Mishap);

  int calls = 0;
  TrainerConfig config = saving_config("", {{"auto_find_batch_size", true}});
  config.model = from_module(small_net(), [&](const Batch& /*batch*/) -> ModelOutput {
    ++calls;
    throw Mishap();
  });
  EXPECT_THROW(Trainer(config).train(), Mishap);
  EXPECT_EQ(calls, 1);
}

TEST(FailedRun, IsOutOfMemoryWhereTheOptimizerIs) {
  struct Greedy : Trainer {
    using Trainer::Trainer;

   protected:
    void optimizer_step(const Closure& /*closure*/) override { at::empty({int64_t{1} << 58}); }
  };
  EXPECT_TRUE(fails<OutOfMemoryError>([] { Greedy(saving_config("")).train(); }, {"update of step 1"}));
}

TEST(StoppedEvaluation, GivesWayToASignalAndIsMadeAfterTheResume) {
  const TempFolder folder;
  for (const std::string strategy : {"steps", "epoch"}) {
    for (const int64_t step : {4, 9}) {
      const JsonObject changes = {{"eval_strategy", strategy},
                                  {"eval_steps", 4},
                                  {"save_steps", 4},
                                  {"stop_on_signal", true},
                                  {"load_best_model_at_end", true}};
      const std::string output = folder / (strategy + std::to_string(step));
      Trainer trainer(rarely_saving_config(output, changes));
      const auto spy = std::make_shared<EventSpy>();
      size_t events_before = 0;
      trainer.add_callback(spy);
      trainer.add_callback(once_at("prediction_step", step, [&](const CallbackContext& /*context*/) {
        events_before = spy->events().size();
        std::raise(SIGTERM);
      }));
      EXPECT_TRUE(trainer.train().interrupted);
      EXPECT_THAT(std::span(spy->events()).subspan(events_before),
                  ::testing::Each(::testing::AnyOf("save", "train_end", "cleanup")));
      EXPECT_EQ(checkpoints_in(output).back(), trainer.state().global_step);
      EXPECT_TRUE(resumes_exactly(output, changes)) << strategy << " at step " << step;
    }
  }
}

#ifndef _WIN32
TEST(StopSignals, IncludeAHangUpAClosedPipeAndASchedulersWarningUnlessTheHostIgnoresThem) {
  const auto is_interrupted_by = [](int signal) {
    const TempFolder folder;
    Trainer trainer(saving_config(folder.path(), {{"stop_on_signal", true}, {"save_steps", 100}}));
    trainer.add_callback(once_at("step_end", 3, [=](const CallbackContext& /*context*/) { std::raise(signal); }));
    return trainer.train().interrupted && checkpoints_in(folder.path()) == std::vector<int64_t>{3};
  };
  for (const int signal : {SIGHUP, SIGPIPE, SIGUSR1, SIGUSR2, SIGXCPU}) {
    const auto inherited = std::signal(signal, SIG_DFL);
    EXPECT_TRUE(is_interrupted_by(signal)) << signal;
    EXPECT_EQ(std::signal(signal, SIG_IGN), SIG_DFL) << signal;
    EXPECT_FALSE(is_interrupted_by(signal)) << signal;
    std::signal(signal, inherited);
  }
}
#endif

TEST(OutputLock, IsMissedByARunWhoseFolderAnotherHasTakenOver) {
  const TempFolder folder;
  const std::string output = folder / "run";
  Trainer first(saving_config(output, {{"report_to", "html"}}));
  std::string report;
  first.add_callback(once_at("step_end", 5, [&](const CallbackContext& /*context*/) {
    std::filesystem::remove_all(output);
    Trainer(saving_config(output, {{"max_steps", 3}, {"report_to", "html"}})).train();
    report = read_bytes(output + "/report.html");
  }));
  EXPECT_TRUE(fails<IoError>([&] { first.train(); }, {"lost its lock"}));
  EXPECT_THAT(checkpoints_in(output), ElementsAre(2, 3));
  EXPECT_EQ(read_bytes(output + "/report.html"), report);
  EXPECT_EQ(verify_checkpoint(output + "/rescued-checkpoint-6").total_steps, 6);
}

TEST(OutputLock, IsTakenAgainWhereTheFolderWasOnlyDeleted) {
  const TempFolder folder;
  const std::string output = folder / "run";
  Trainer first(saving_config(output));
  first.add_callback(
      once_at("step_end", 3, [&](const CallbackContext& /*context*/) { std::filesystem::remove_all(output); }));
  first.add_callback(once_at("step_end", 5, [&](const CallbackContext& /*context*/) {
    EXPECT_TRUE(fails<IoError>([&] { Trainer(saving_config(output)).train(); }, {"another run is using"}));
  }));
  first.train();
  EXPECT_THAT(checkpoints_in(output), ElementsAre(4, 6, 8, 9));
}

#ifndef _WIN32
TEST(OutputLock, EndsWithTheRunThoughAForkedChildLivesOn) {
  const TempFolder folder;
  pid_t child = 0;
  Trainer first(saving_config(folder.path()));
  first.add_callback(once_at("step_end", 1, [&](const CallbackContext& /*context*/) {
    child = ::fork();
    if (child == 0) {
      ::pause();
      ::_exit(0);
    }
  }));
  first.train();
  EXPECT_NO_THROW(Trainer(saving_config(folder.path(), {{"overwrite_output_dir", true}})).train());
  ASSERT_GT(child, 0);
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

TEST(FullDisk, OnlyDelaysTensorBoardsEvents) {
  const auto inherited = std::signal(SIGXFSZ, SIG_IGN);
  rlimit roomy{};
  ::getrlimit(RLIMIT_FSIZE, &roomy);
  for (const std::string event : {"step_end", "train_begin"}) {
    const TempFolder folder;
    const LogCapture log;
    TrainerConfig config =
        saving_config(folder.path(), {{"report_to", "tensorboard"}, {"save_steps", 100}, {"log_level", "warning"}});
    config.logger = log.logger();
    const rlimit full{.rlim_cur = 10, .rlim_max = roomy.rlim_max};
    config.callbacks = {
        once_at(event, 0, [&](const CallbackContext& /*context*/) { ::setrlimit(RLIMIT_FSIZE, &full); }),
        once_at("step_end", 5, [&](const CallbackContext& /*context*/) { ::setrlimit(RLIMIT_FSIZE, &roomy); })};
    Trainer(config).train();
    EXPECT_EQ(log.count("TensorBoard"), 1) << event;
    EXPECT_EQ(event_steps(folder / "runs", "train/loss"), to_vector(at::arange(1, 10))) << event;
  }
  std::signal(SIGXFSZ, inherited);
}
#endif

TEST(OrphanedRun, HasCleanedUpAndRefusesEveryCall) {
  const TempFolder folder;
  const auto spy = std::make_shared<EventSpy>();
  auto trainer = std::make_unique<Trainer>(saving_config(folder.path()));
  trainer->add_callback(spy);
  std::vector<TrainingRun> moved;
  moved.push_back(trainer->begin({.batches_per_epoch = 4}));
  moved.reserve(100);
  moved.front().step(small_data(4));
  trainer.reset();
  EXPECT_EQ(spy->events().back(), "cleanup");
  EXPECT_TRUE(moved.front().should_stop());
  EXPECT_TRUE(fails<ArgumentError>([&] { moved.front().step(small_data(4)); }, {"Trainer has been destroyed"}));
  EXPECT_NO_THROW(Trainer(saving_config(folder.path())).train());
}

TEST(ResumeElsewhere, WarnsOfAnotherInstructionSetOrLibTorch) {
  const TempFolder folder;
  Trainer(saving_config(folder / "first")).train();
  CheckpointContents contents = CheckpointContents::read(folder / "first/checkpoint-4");
  contents.settings.update({{"cpu_capability", "VSX"}, {"libtorch_version", "1.0.0"}});
  contents.write(folder / "foreign");
  const LogCapture log;
  TrainerConfig config =
      saving_config(folder / "second", {{"resume_from_checkpoint", folder / "foreign"}, {"log_level", "warning"}});
  config.logger = log.logger();
  Trainer(config).train();
  EXPECT_TRUE(mentions(log.text(), {"the instruction set VSX", "LibTorch 1.0.0"}));
}

struct StepTally : Callback {
  void on_step_end(const CallbackContext& /*context*/) override { ++steps; }
  void save_state(SavedState& state) const override { state.values.set("steps", steps); }
  void load_state(const SavedState& state) override { steps = state.values.get<int64_t>("steps"); }

  int64_t steps = 0;
};

TEST(StateKey, OfAClassIsUnderstoodInAnotherCompilersSpelling) {
  const TempFolder folder;
  const auto config = [&](const std::string& output, const std::shared_ptr<Callback>& callback,
                          const JsonObject& changes) {
    TrainerConfig made = saving_config(folder / output, changes);
    made.optimizer = torch_optimizer(std::make_shared<torch::optim::Adam>(made.model->named_parameters().tensors()));
    made.callbacks = {callback};
    return made;
  };
  Trainer(config("first", std::make_shared<StepTally>(), {})).train();
  CheckpointContents contents = CheckpointContents::read(folder / "first/checkpoint-4");
  auto tally = contents.parts.extract("callback/" + StepTally().state_key() + "/0");
  tally.key() = "callback/struct stoker::test::`anonymous namespace'::StepTally/0";
  contents.parts.insert(std::move(tally));
  contents.parts.at("optimizer/optimizer").values.set("optimizer", "class torch::optim::Adam");
  contents.write(folder / "from-msvc");

  const auto resumed = std::make_shared<StepTally>();
  Trainer(config("second", resumed, {{"resume_from_checkpoint", folder / "from-msvc"}})).train();
  EXPECT_EQ(resumed->steps, 9);
  EXPECT_TRUE(read_bytes(folder / "second/checkpoint-9/model.safetensors") ==
              read_bytes(folder / "first/checkpoint-9/model.safetensors"));
}

TEST(StateKey, KeepsACallbacksStateThroughARename) {
  struct Before : StepTally {
    std::string state_key() const override { return "tally"; }
  };
  struct After : StepTally {
    std::string state_key() const override { return "tally"; }
  };
  const TempFolder folder;
  TrainerConfig config = saving_config(folder.path(), {{"resume_from_checkpoint", "auto"}});
  config.callbacks = {std::make_shared<Before>(), interrupt_at(3)};
  Trainer(config).train();
  const auto renamed = std::make_shared<After>();
  config.callbacks = {renamed};
  Trainer(config).train();
  EXPECT_EQ(renamed->steps, 9);
}

}  // namespace
}  // namespace stoker::test
