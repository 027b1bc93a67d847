#include <csignal>

#include "io/files/file.h"
#include "support/models.h"

#ifndef _WIN32
#include <sys/resource.h>
#endif

namespace stoker::test {
namespace {

namespace fs = std::filesystem;

/// A `LineModel`, whose weight is minus the step, saving every 10 steps.
TrainerConfig every_ten(const std::string& folder, int64_t steps, const JsonObject& changes = {}) {
  TrainerConfig config{
      .model = std::make_shared<LineModel>(),
      .args = sgd_args({{"output_dir", folder}, {"max_steps", steps}, {"save_steps", 10}, {"report_to", "none"}}),
      .train_dataset = line_dataset({1, 1, 1}),
      .eval_dataset = line_dataset({1})};
  config.args.update(changes);
  return config;
}

/// The same, with an evaluation at each save that reports the next of `scores`.
TrainerConfig with_scores(const std::string& folder, const std::vector<double>& scores,
                          const JsonObject& changes = {}) {
  TrainerConfig config = every_ten(folder, 10 * std::ssize(scores),
                                   {{"eval_strategy", "steps"},
                                    {"eval_steps", 10},
                                    {"metric_for_best_model", "eval_score"},
                                    {"greater_is_better", false},
                                    {"load_best_model_at_end", true}});
  config.args.update(changes);
  config.compute_metrics = scripted_score(scores);
  return config;
}

double weight_of(const TrainerConfig& config) {
  return state_dict(*config.model)["w"].item<double>();
}

void expect_damage_is_passed_over(const std::function<void(const TempFolder&, const std::string& file)>& damage,
                                  const std::string& file, const std::string& reason) {
  SCOPED_TRACE(file + ": " + reason);
  const TempFolder folder;
  Trainer(every_ten(folder.path(), 20)).train();
  damage(folder, "checkpoint-20/" + file);

  const TrainerConfig by_name = every_ten(folder.path(), 30, {{"resume_from_checkpoint", folder / "checkpoint-20"}});
  EXPECT_TRUE(fails<IoError>([&] { Trainer(by_name).train(); }, {"checkpoint-20", reason}));
  EXPECT_EQ(weight_of(by_name), 0);

  const LogCapture log;
  TrainerConfig automatic = every_ten(folder.path(), 30, {{"resume_from_checkpoint", "auto"}, {"log_level", "info"}});
  automatic.logger = log.logger();
  Trainer(automatic).train();
  EXPECT_TRUE(mentions(log.text(), {"checkpoint-20' is not a whole checkpoint", reason, "checkpoint-10', at step 10"}));
  EXPECT_EQ(verify_checkpoint(folder / "checkpoint-20").total_steps, 20);
  EXPECT_TRUE(fs::exists(folder / "checkpoint-20.set-aside")) << "nothing is lost";
}

TEST(PartialSave, AutoUsesTheLastWholeOneAndSaysWhy) {
  const auto remove = [](const TempFolder& folder, const std::string& file) { fs::remove(folder / file); };
  const auto cut = [](const TempFolder& folder, const std::string& file) { fs::resize_file(folder / file, 20); };
  const auto flip = [](const TempFolder& folder, const std::string& file) {
    std::string bytes = read_bytes(folder / file);
    bytes[bytes.find_last_of("0123456789")] ^= 1;
    folder.write(file, bytes);
  };
  for (const char* file :
       {"model.safetensors", "state.safetensors", "state.json", "trainer_state.json", "settings.json"}) {
    expect_damage_is_passed_over(remove, file, "is missing");
    expect_damage_is_passed_over(cut, file, "has 20 bytes");
    expect_damage_is_passed_over(flip, file, "checksum");
  }
  expect_damage_is_passed_over(remove, "manifest.json", "no manifest");
  expect_damage_is_passed_over(cut, "manifest.json", "invalid JSON");
  expect_damage_is_passed_over(flip, "manifest.json", "checksum");
}

TEST(LastCheckpoint, GoesByNumberNotByTimeOrSpelling) {
  const TempFolder folder;
  EXPECT_EQ(get_last_checkpoint(folder / "absent"), std::nullopt);
  Trainer(every_ten(folder.path(), 100)).train();
  fs::last_write_time(folder / "checkpoint-90", fs::file_time_type::clock::now() + std::chrono::hours(1));
  fs::create_directory(folder / "checkpoint-final");
  fs::create_directory(folder / "checkpoint-200-old");
  EXPECT_EQ(get_last_checkpoint(folder.path()), folder / "checkpoint-100");
  EXPECT_TRUE(fails<IoError>([&] { verify_checkpoint(folder.path()); }, {"folder of checkpoints", "auto"}));
}

TEST(NewerFormat, IsRefusedEvenByAuto) {
  const TempFolder folder;
  Trainer(every_ten(folder.path(), 20)).train();
  folder.write("checkpoint-20/manifest.json", R"({"format_version": 3})");
  EXPECT_TRUE(fails<NewerFormatError>(
      [&] { Trainer(every_ten(folder.path(), 20, {{"resume_from_checkpoint", "auto"}})).train(); },
      {"checkpoint-20", "version 3", "up to 2"}));
}

#ifndef _WIN32
TEST(FailedWrite, NamesThePathAndLeavesTheEarlierCheckpoint) {
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  for (const bool in_background : {false, true}) {
    const TempFolder folder;
    TrainerConfig config =
        every_ten(folder.path(), 20, {{"save_total_limit", 1}, {"save_in_background", in_background}});
    config.callbacks = {at_event("step_end", [&](const CallbackContext& context) {
      if (context.state.global_step == 10) {
        context.trainer.save_checkpoint();
        context.control.should_save = false;
        const rlimit full{.rlim_cur = 1000, .rlim_max = usual.rlim_max};  // Writes fail part-way, as on a full disk.
        ::setrlimit(RLIMIT_FSIZE, &full);
      }
    })};
    const auto result = fails<IoError>([&] { Trainer(config).train(); }, {folder / "checkpoint-20", "File too large"});
    ::setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_TRUE(result);
    EXPECT_THAT(list_folder(folder.path()), ElementsAre(".lock", "checkpoint-10", "run.json"));
    EXPECT_EQ(Trainer(every_ten(folder.path(), 20, {{"resume_from_checkpoint", "auto"}})).train().global_step, 20);
  }
  std::signal(SIGXFSZ, handler);
}
#endif

TEST(Rotation, KeepsTheNewestAndTheBest) {
  const auto left_by = [](int64_t limit, bool in_background) {
    const TempFolder folder;
    const TrainerConfig config =
        with_scores(folder.path(), {1, 2, 3, 4}, {{"save_total_limit", limit}, {"save_in_background", in_background}});
    Trainer(config).train();
    EXPECT_EQ(weight_of(config), -10);
    return checkpoints_in(folder.path());
  };
  for (const bool in_background : {false, true}) {
    EXPECT_THAT(left_by(1, in_background), ElementsAre(10, 40));
    EXPECT_THAT(left_by(2, in_background), ElementsAre(10, 40));
    EXPECT_THAT(left_by(3, in_background), ElementsAre(10, 30, 40));
  }
}

TEST(AnotherRunsFolder, IsRefusedAndUntouchedUnlessItMayBeOverwritten) {
  const TempFolder folder;
  Trainer(every_ten(folder.path(), 30)).train();
  const std::string weights = read_bytes(folder / "model.safetensors");
  const TrainerConfig fresh = every_ten(folder.path(), 10);
  EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(fresh).train(); }, {"checkpoint-30", "overwrite_output_dir", "auto"}));
  EXPECT_EQ(weight_of(fresh), 0);
  EXPECT_THROW(Trainer(every_ten(folder.path(), 10,
                                 {{"overwrite_output_dir", true}, {"lr_scheduler_type", "cosine_with_min_lr"}}))
                   .train(),
               ArgumentError);
  EXPECT_THAT(checkpoints_in(folder.path()), ElementsAre(10, 20, 30));
  EXPECT_EQ(read_bytes(folder / "model.safetensors"), weights);

  folder.write("notes.txt", "mine");
  Trainer(every_ten(folder.path(), 10, {{"overwrite_output_dir", true}})).train();
  EXPECT_THAT(checkpoints_in(folder.path()), ElementsAre(10));
  EXPECT_EQ(read_bytes(folder / "notes.txt"), "mine");
}

TEST(AnotherRunsFolder, CannotBeSharedWhileThatRunLives) {
  const TempFolder folder;
  Trainer first(every_ten(folder.path(), 5));
  Trainer second(every_ten(folder.path(), 5));
  {
    const TrainingRun live = first.begin();
    EXPECT_TRUE(fails<IoError>([&] { second.train(); }, {"another run is using", folder.path()}));
  }
  EXPECT_EQ(second.train().global_step, 5);
}

TEST(Leftovers, OfAKilledRunAreClearedAndAHalfReplacedCheckpointComesBack) {
  const TempFolder folder;
  Trainer(every_ten(folder.path(), 10)).train();
  fs::rename(folder / "checkpoint-10", folder / ".checkpoint-10.stoker-replaced");
  fs::create_directory(folder / ".checkpoint-10.stoker-partial");
  folder.write(".download.partial", "mine");
  Trainer trainer(every_ten(folder.path(), 10, {{"resume_from_checkpoint", "auto"}}));
  trainer.train();
  EXPECT_TRUE(trainer.state().resumed);
  EXPECT_EQ(read_bytes(folder / ".download.partial"), "mine");
  EXPECT_FALSE(fs::exists(folder / ".checkpoint-10.stoker-partial"));
}

TEST(Checkpoints, HoldNoPathAndWorkAfterAMove) {
  const TempFolder folder;
  TrainerConfig config =
      with_scores(folder / "before", {1, 2, 3}, {{"report_to", "all"}, {"resume_from_checkpoint", "auto"}});
  config.callbacks = {interrupt_at(25)};
  Trainer(config).train();
  for (const auto& file : fs::directory_iterator(folder / "before/checkpoint-25")) {
    EXPECT_THAT(read_bytes(file.path()), Not(HasSubstr(folder.path()))) << file.path();
  }
  fs::rename(folder / "before", folder / "after");
  const TrainerConfig moved = with_scores(folder / "after", {3, 3, 3}, {{"resume_from_checkpoint", "auto"}});
  Trainer(moved).train();
  EXPECT_EQ(weight_of(moved), -10);
}

TEST(Checkpoints, DoNotGrowWithTheStepsAlreadyTaken) {
  const TempFolder folder;
  // The loss curve has between 200 and 400 points, and as many again after four times the steps.
  TrainerConfig config = every_ten(folder.path(), 4000, {{"save_steps", 1000}, {"logging_strategy", "no"}});
  config.train_dataset = line_dataset(std::vector<double>(5000, 1));
  Trainer(config).train();
  const auto bytes_in = [&](const std::string& name) {
    double bytes = 0;
    for (const auto& file : fs::directory_iterator(folder / name)) {
      bytes += static_cast<double>(file.file_size());
    }
    return bytes;
  };
  EXPECT_NEAR(bytes_in("checkpoint-4000"), bytes_in("checkpoint-1000"), 100);
}

TEST(BackgroundSave, HoldsTheStateOfItsOwnStepAndIsWholeWhenAnnounced) {
  struct Checker : Callback {
    void on_save(const CallbackContext& /*context*/, const fs::path& checkpoint) override {
      steps.push_back(verify_checkpoint(checkpoint).total_steps);
      EXPECT_EQ(load_safetensors(checkpoint / "model.safetensors").tensors["w"].item<int64_t>(), -steps.back());
    }
    std::vector<int64_t> steps;
  };
  const TempFolder folder;
  const auto checker = std::make_shared<Checker>();
  TrainerConfig config = every_ten(folder.path(), 35, {{"save_in_background", true}});
  config.callbacks = {checker};
  Trainer(config).train();
  EXPECT_THAT(checker->steps, ElementsAre(10, 20, 30, 35));
}

TEST(BestCheckpoint, IsNeverANaNAndItsStateLoadsAgain) {
  const TempFolder folder;
  Trainer(with_scores(folder.path(), {NAN, 0.8, NAN, 0.6})).train();
  Trainer again(with_scores(folder.path(), {0, 0, 0, 0}, {{"resume_from_checkpoint", "auto"}}));
  again.train();
  EXPECT_EQ(again.state().best_metric, 0.6);
  EXPECT_EQ(again.state().best_model_checkpoint, "checkpoint-40");
  EXPECT_TRUE(std::isnan(logged(again, "eval_score").at(2)));
}

TEST(BestCheckpoint, ThatWasLostGivesWayToTheBestOfTheRest) {
  const TempFolder folder;
  TrainerConfig first = with_scores(folder.path(), {1, 2, 0, 0});
  first.callbacks = {interrupt_at(25)};
  Trainer(first).train();
  fs::remove_all(folder / "checkpoint-10");
  const TrainerConfig second = with_scores(folder.path(), {3, 4, 0, 0}, {{"resume_from_checkpoint", "auto"}});
  Trainer(second).train();
  EXPECT_EQ(weight_of(second), -30);
}

TEST(BestCheckpoint, IsSavedAndKeptEvenOffTheSavingStepsWithoutBeingLoaded) {
  const TempFolder folder;
  Trainer(
      with_scores(folder.path(), {2, 2, 1, 2, 2, 2},
                  {{"max_steps", 30}, {"eval_steps", 5}, {"save_total_limit", 1}, {"load_best_model_at_end", false}}))
      .train();
  EXPECT_THAT(checkpoints_in(folder.path()), ElementsAre(15, 30));
}

TEST(BestCheckpoint, OfABranchThatWasSetAsideIsNotMistakenForTheOthers) {
  const TempFolder folder;
  Trainer(with_scores(folder / "a", {2, 1, 2})).train();
  Trainer(with_scores(folder / "a", {2, 2}, {{"learning_rate", 5}, {"allow_inexact_resume", true}}))
      .train({.resume_from_checkpoint = folder / "a/checkpoint-10"});
  const JsonObject resuming = {{"resume_from_checkpoint", folder / "a/checkpoint-30.set-aside"}};
  EXPECT_TRUE(
      fails<ArgumentError>([&] { Trainer(with_scores(folder / "a", {0, 0, 0}, resuming)).train(); }, {"another run"}));
  const TrainerConfig elsewhere = with_scores(folder / "b", {0, 0, 0}, resuming);
  Trainer(elsewhere).train();
  EXPECT_EQ(weight_of(elsewhere), -20);
}

TEST(OnDemand, NeverReplacesAFinishedRunsCheckpointWithOtherWeights) {
  const TempFolder folder;
  Trainer trainer(with_scores(folder.path(), {1, 2}));
  trainer.train();
  EXPECT_TRUE(fails<ArgumentError>([&] { trainer.save_checkpoint(); }, {"checkpoint-20", "other weights"}));
  EXPECT_EQ(
      load_safetensors(trainer.save_checkpoint(folder / "mine/") / "model.safetensors").tensors["w"].item<double>(),
      -10);
  EXPECT_THROW(trainer.save_checkpoint(folder / "mine"), ArgumentError);
  EXPECT_EQ(load_safetensors(folder / "checkpoint-20/model.safetensors").tensors["w"].item<double>(), -20);
}

TEST(OwnCheckpoints, AreSafeFromAResumeFromElsewhereAndMayBeLinks) {
  if (!can_make_links()) {
    GTEST_SKIP() << "this user may not make symbolic links";
  }
  const TempFolder folder;
  Trainer(every_ten(folder / "other", 20)).train();
  Trainer trainer(every_ten(folder / "own", 20));
  trainer.train();
  EXPECT_TRUE(fails<ArgumentError>([&] { trainer.train({.resume_from_checkpoint = folder / "other/checkpoint-10"}); },
                                   {"overwrite_output_dir"}));
  fs::rename(folder / "own/checkpoint-20", folder / "moved");
  fs::create_directory_symlink(folder / "moved", folder / "own/checkpoint-20");
  Trainer(every_ten(folder / "own", 30, {{"resume_from_checkpoint", "auto"}, {"overwrite_output_dir", true}})).train();
  EXPECT_THAT(checkpoints_in(folder / "own"), ElementsAre(10, 20, 30));
}

TEST(FailedWrite, OfANewBestCostsNeitherTheOldBestNorTheFinalWeights) {
  const TempFolder folder;
  Trainer trainer(with_scores(folder.path(), {2, 1, 3}, {{"save_total_limit", 1}}));
  struct Fragile : Callback {
    void on_step_end(const CallbackContext& context) override { step = context.state.global_step; }
    void save_state(SavedState& state) const override {
      state.tensors.set("t", step == 20 ? at::Tensor() : at::ones({1}));
    }
    int64_t step = 0;
  };
  trainer.add_callback(std::make_shared<Fragile>());
  TrainingRun run = trainer.begin();
  while (!run.should_stop()) {
    if (trainer.state().global_step == 19) {
      EXPECT_THROW(run.step(line_batch({1})), IoError);
    }
    run.step(line_batch({1}));
  }
  run.finish();
  EXPECT_THAT(checkpoints_in(folder.path()), ElementsAre(10, 30));
  EXPECT_TRUE(fs::exists(folder / "model.safetensors"));
}

/// A run whose `eval_loss` reads 0.9, 0.5 and 0.7.
struct FallbackRun : Trainer {
  FallbackRun(const LogCapture& log, const JsonObject& changes, std::string loss_name = "eval_loss")
      : Trainer(config_for(log, changes)), loss_name(std::move(loss_name)) {}

  Metrics evaluate(const DataSource& /*dataset*/, const EvaluateOptions& /*options*/) override {
    return {{loss_name, std::array{0.9, 0.5, 0.7}.at(state().global_step - 1)}};
  }

  static TrainerConfig config_for(const LogCapture& log, const JsonObject& changes) {
    TrainerConfig config =
        every_ten("", 3, {{"eval_strategy", "steps"}, {"load_best_model_at_end", true}, {"log_level", "info"}});
    config.args.update(changes);
    config.args.save_steps = TrainingArguments().save_steps;  // It has no folder to save in.
    config.metrics = {mse()};
    config.logger = log.logger();
    return config;
  }

  std::string loss_name;
};

TEST(Fallback, WarnsOnceAndFollowsTheDirectionOfTheMetricThatIsUsed) {
  const LogCapture log;
  FallbackRun run(log, {{"metric_for_best_model", "f1"}, {"greater_is_better", true}});
  run.train();
  EXPECT_EQ(run.state().best_metric, 0.5);
  EXPECT_EQ(weight_of(run.config()), -2);
  EXPECT_EQ(log.count("warning"), 1);
  EXPECT_TRUE(mentions(log.text(), {"is 'f1'", "gave eval_loss", "using 'eval_loss'"}));
}

TEST(Fallback, TriesItsNamesInOrder) {
  const auto used = [](const std::string& asked_for, const Metrics& present) {
    const LogCapture log;
    FallbackRun run(log, {{"metric_for_best_model", asked_for}});
    return run.watched_metric(present).value_or(MetricReading()).name;
  };
  EXPECT_EQ(used("f1", {{"eval_f1", 0}, {"eval_accuracy", 0}}), "eval_f1");
  EXPECT_EQ(used("eval_f1", {{"f1", 0}, {"eval_accuracy", 0}}), "f1");
  EXPECT_EQ(used("f1", {{"accuracy", 0}, {"eval_accuracy", 0}, {"eval_loss", 0}}), "eval_accuracy");
  EXPECT_EQ(used("f1", {{"accuracy", 0}, {"eval_loss", 0}}), "accuracy");
  EXPECT_EQ(used("f1", {{"loss", 0}, {"eval_loss", 0}}), "eval_loss");
  EXPECT_EQ(used("f1", {{"loss", 0}}), "loss");
}

TEST(Fallback, WithNothingThatFitsThereIsNoBestAndStrictIsAnError) {
  const LogCapture log;
  FallbackRun run(log, {{"metric_for_best_model", "f1"}}, "eval_other");
  EXPECT_EQ(run.train().global_step, 3);
  EXPECT_EQ(run.state().best_metric, std::nullopt);
  EXPECT_EQ(log.count("warning"), 1);
  EXPECT_TRUE(fails<ArgumentError>(
      [&] { FallbackRun(log, {{"metric_for_best_model", "loss"}, {"strict_metric_for_best_model", true}}).train(); },
      {"'loss'", "eval_loss"}));
}

TEST(Direction, ComesFromTheMetricOrIsGuessedAloud) {
  const auto best_and_guess = [](const std::string& name) {
    const LogCapture log;
    FallbackRun run(log, {{"metric_for_best_model", name}}, name);
    run.train();
    return std::pair(run.state().best_metric.value_or(0), log.count("going by its name"));
  };
  EXPECT_EQ(best_and_guess("eval_held_mse"), std::pair(0.5, 0));
  EXPECT_EQ(best_and_guess("eval_word_error"), std::pair(0.5, 1));
  EXPECT_EQ(best_and_guess("eval_bleu"), std::pair(0.9, 1));
}

}  // namespace
}  // namespace stoker::test
