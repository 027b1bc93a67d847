#include "io/charts/curve.h"
#include "support/events.h"
#include "support/models.h"

namespace stoker::test {
namespace {

TrainerConfig recording(const std::string& folder, const JsonObject& changes = {}) {
  TrainerConfig config = saving_config(folder, {{"report_to", "all"}, {"max_steps", 20}, {"save_steps", 10}});
  config.args.update(changes);
  return config;
}

void die_at(TrainerConfig config, int64_t step) {
  config.callbacks = {at_event("step_begin", [step](const CallbackContext& context) {
    if (context.state.global_step == step) {
      throw std::runtime_error("dead");
    }
  })};
  EXPECT_THROW(Trainer(config).train(), std::runtime_error);
  // A process that dies, unlike one that throws, leaves no checkpoint of its last step.
  EXPECT_GT(std::filesystem::remove_all(fmt::format("{}/checkpoint-{}", config.args.output_dir, step)), 0);
}

std::vector<int64_t> one_to(int64_t last) {
  return to_vector(at::arange(1, last + 1));
}

TEST(TensorBoard, TheCurveNeverDoublesBackAfterAResume) {
  const TempFolder folder;
  const JsonObject changes = {{"resume_from_checkpoint", "auto"}, {"eval_strategy", "epoch"}};
  for (const int64_t step : {4, 15, 12}) {
    die_at(recording(folder.path(), changes), step);
    EXPECT_EQ(event_steps(folder / "runs", "train/loss"), one_to(step));
  }
  Trainer(recording(folder.path(), changes)).train();
  EXPECT_EQ(event_steps(folder / "runs", "train/loss"), one_to(20));
  EXPECT_EQ(event_steps(folder / "runs", "train/epoch"), one_to(20));
  EXPECT_THAT(event_steps(folder / "runs", "eval/loss"), ElementsAre(3, 6, 9, 12, 15, 18, 20));
}

TEST(TensorBoard, ARunResumedInAnotherFolderHasItsWholeCurve) {
  const TempFolder folder;
  die_at(recording(folder / "a"), 15);
  Trainer(recording(folder / "b", {{"resume_from_checkpoint", folder / "a/checkpoint-10"}})).train();
  EXPECT_EQ(event_steps(folder / "b/runs", "train/loss"), one_to(20));
}

TEST(TensorBoard, SeveralCallsMakeOneCurveOnlyUnderIncrementalLogging) {
  for (const bool incremental : {true, false}) {
    const TempFolder folder;
    Trainer trainer(recording(folder.path(), {{"max_steps", 3}, {"incremental_logging", incremental}}));
    trainer.train();
    trainer.train();
    EXPECT_EQ(event_steps(folder / "runs", "train/loss"), one_to(incremental ? 6 : 3));
    EXPECT_EQ(event_steps(folder / "runs/from-step-3", "train/loss"), one_to(incremental ? 0 : 3));
  }
}

TEST(TensorBoard, AnEarlierRunsCurvesAreKeptBesideTheNewOnes) {
  const TempFolder folder;
  Trainer(recording(folder.path(), {{"save_strategy", "no"}, {"max_steps", 5}})).train();
  Trainer(recording(folder.path(), {{"save_strategy", "no"}, {"max_steps", 2}})).train();
  EXPECT_EQ(event_steps(folder / "runs", "train/loss"), one_to(2));
  EXPECT_EQ(event_steps(folder / "runs/earlier-1", "train/loss"), one_to(5));
}

TEST(TensorBoard, HistogramsAreOptional) {
  const TempFolder folder;
  Trainer(recording(folder / "on", {{"histogram_steps", 8}})).train();
  Trainer(recording(folder / "off")).train();
  EXPECT_THAT(event_steps(folder / "on/runs", "gradients/0.weight"), ElementsAre(8, 16));
  EXPECT_THAT(event_steps(folder / "off/runs", "weights/0.weight"), IsEmpty());
  EXPECT_TRUE(read_bytes(folder / "on/model.safetensors") == read_bytes(folder / "off/model.safetensors"));
}

TEST(Records, AreWrittenByARunThatOnlyEvaluatesWithoutSpoilingATrainingRuns) {
  const TempFolder folder;
  Trainer(recording(folder / "alone")).evaluate();
  EXPECT_THAT(event_steps(folder / "alone/runs", "eval/loss"), ElementsAre(0));
  EXPECT_THAT(read_bytes(folder / "alone/report.html"), HasSubstr("eval_loss"));

  Trainer(recording(folder / "after")).train();
  const std::string report = read_bytes(folder / "after/report.html");
  const std::string state = read_bytes(folder / "after/trainer_state.json");
  Trainer evaluator(recording(folder / "after"));
  evaluator.save_metrics(evaluator.evaluate());
  EXPECT_EQ(read_bytes(folder / "after/trainer_state.json"), state);
  EXPECT_TRUE(mentions(read_bytes(folder / "after/all_results.json"), {"train_loss", "eval_loss"}));
  EXPECT_THAT(event_steps(folder / "after/runs/evaluation", "eval/loss"), ElementsAre(0));
  EXPECT_EQ(read_bytes(folder / "after/report.html"), report);
  EXPECT_THAT(read_bytes(folder / "after/evaluation.html"), HasSubstr("eval_loss"));
}

TEST(Records, CanBeTurnedOffAndNeverStopTheRun) {
  const TempFolder folder;
  Trainer(recording(folder / "off", {{"report_to", "none"}})).train();
  EXPECT_FALSE(std::filesystem::exists(folder / "off/runs") || std::filesystem::exists(folder / "off/report.html"));
  EXPECT_TRUE(fails<ArgumentError>([&] { const Trainer t(recording("", {{"report_to", "tensorbord"}})); },
                                   {"did you mean 'tensorboard'"}));

  const LogCapture log;
  folder.write("runs", "a file in the way");
  std::filesystem::create_directories(folder / "report.html/folder");
  TrainerConfig config = recording(folder.path(), {{"log_level", "warning"}});
  config.logger = log.logger();
  EXPECT_EQ(Trainer(config).train().global_step, 20);
  EXPECT_EQ(log.count("warning"), 2) << log.text();
}

TEST(Report, ShowsTheCurvesTheBestStepAndTheSettingsOffline) {
  const TempFolder folder;
  TrainerConfig config = recording(folder.path(), {{"eval_strategy", "epoch"}, {"load_best_model_at_end", true}});
  config.metrics = {accuracy()};
  config.callbacks = {at_event("step_end", [&](const CallbackContext& /*context*/) {
    EXPECT_TRUE(mentions(read_bytes(folder / "report.html"), {"status running", "http-equiv=\"refresh\""}));
  })};
  Trainer(config).train();
  const std::string page = read_bytes(folder / "report.html");
  EXPECT_TRUE(mentions(page, {"<h3>Loss</h3>", "<h3>Learning rate</h3>", "<h3>Gradient norm</h3>", "<h3>Accuracy</h3>",
                              ">best</text>", "<td>learning_rate</td><td>0.05</td>", "status finished"}));
  for (const char* absent : {"http-equiv", "src=", "href=", "url(", "nan"}) {
    EXPECT_THAT(page, Not(HasSubstr(absent)));
  }
}

TEST(Report, SaysHowTheRunEndedAndKeepsItsCurvesAndTextsOverAResume) {
  const TempFolder folder;
  die_at(recording(folder.path()), 2);
  EXPECT_THAT(read_bytes(folder / "report.html"), HasSubstr("status failed"));
  TrainerConfig config = recording(folder.path());
  config.callbacks = {interrupt_at(3), at_event("epoch_begin", [](const CallbackContext& c) {
                        c.trainer.log_text("note", "from before");
                      })};
  Trainer(config).train();
  EXPECT_THAT(read_bytes(folder / "report.html"), HasSubstr("status interrupted"));
  Trainer(recording(folder.path(), {{"resume_from_checkpoint", "auto"}})).train();
  EXPECT_TRUE(mentions(read_bytes(folder / "report.html"), {"data-readings=\"1:", "from before"}));
}

TEST(Report, UsersTextStaysText) {
  const std::string attack = "\"'><img>&";
  const TempFolder folder;
  const std::string output = folder / (kIsWindows ? "'&" : attack);  // Windows allows no other of these in a name.
  Trainer trainer(recording(output, {{"length_column_name", attack}}));
  trainer.train();
  trainer.log({{attack, 1}});
  trainer.log_text(attack, "</pre>" + attack + "\xFF");
  const std::string page = read_bytes(output + "/report.html");
  EXPECT_THAT(page, Not(HasSubstr("<img")));
  EXPECT_THAT(page, HasSubstr("&#60;/pre&#62;&#34;&#39;&#62;&#60;img&#62;&#38;\xEF\xBF\xBD"));
}

TEST(Report, DrawsOddValuesWithFiniteCoordinates) {
  const TempFolder folder;
  Trainer trainer(recording(folder.path(), {{"max_steps", 1}}));
  trainer.train();
  for (const double sign : {1, -1}) {
    trainer.log({{"zero", 0},
                 {"huge", sign * 1.7e308},
                 {"flat", 1e308},
                 {"tiny", 5e-324},
                 {"wide", sign > 0 ? 1e-30 : 1e30},
                 {"never", NAN}});
  }
  const std::string page = read_bytes(folder / "report.html");
  EXPECT_TRUE(mentions(page, {"<h3>Huge</h3>", "<td>never</td><td>not finite</td>"}));
  EXPECT_THAT(page, Not(::testing::ContainsRegex("[ ,\"-](nan|inf)[ ,\"H]")));
}

TEST(Curve, StaysSmallOverAMillionReadingsAndKeepsASpike) {
  Curve curve;
  for (int step = 1; step <= 1'000'000; ++step) {
    curve.add(step, step == 777'777 ? 50 : 1);
  }
  EXPECT_LE(curve.points().size(), Curve::kMaxPoints);
  EXPECT_GE(curve.points().size(), Curve::kMaxPoints / 2);
  const Curve::Point spike = std::ranges::max(curve.points(), {}, &Curve::Point::high);
  EXPECT_EQ(spike.high, 50);
  EXPECT_NEAR(spike.step, 777'777, 4096);
  EXPECT_NEAR(spike.mean, 1 + (49.0 / static_cast<double>(spike.count)), 1e-9);
}

}  // namespace
}  // namespace stoker::test
