#include <regex>

#include "support/models.h"

namespace stoker::test {
namespace {

void train_into(const std::string& folder, const JsonObject& changes) {
  TrainerConfig config = saving_config(folder, changes);
  config.eval_dataset = config.train_dataset;
  config.metrics = {accuracy()};
  config.args.report_to = {"html"};
  Trainer trainer(config);
  trainer.train();
  trainer.save_metrics(trainer.evaluate());
}

std::vector<std::string> matches_in(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), std::sregex_token_iterator()};
}

std::string comparison_of(const TempFolder& folder, const std::vector<std::filesystem::path>& runs,
                          const ComparisonOptions& options = {}) {
  write_comparison(runs, folder / "page.html", options);
  return read_bytes(folder / "page.html");
}

constexpr const char* kRunName = R"re(aria-label="Show ([^"]*)")re";

TEST(Comparison, RanksTheRunsAndNamesOnlyTheSettingsThatDiffer) {
  const TempFolder folder;
  train_into(folder / "runs/slow",
             {{"learning_rate", 1e-6}, {"program_arguments", R"({"data": "<script>a", "width": 3})"}});
  train_into(folder / "runs/fast #1", {{"learning_rate", 0.05}, {"program_arguments", R"({"data": "b", "width": 3})"}});
  const std::string page = comparison_of(folder, {folder / "runs", folder / "runs/slow/"});
  EXPECT_THAT(matches_in(page, kRunName), ElementsAre("fast #1", "slow"));
  EXPECT_THAT(matches_in(page, R"re(class="setting" title="(\w+)")re"), ElementsAre("data", "learning_rate"));
  EXPECT_THAT(page, HasSubstr(R"(href="runs/fast%20%231/report.html")"));
  EXPECT_THAT(page, HasSubstr("<h3>Training loss</h3>"));
  EXPECT_THAT(page, Not(HasSubstr("<script>a")));
  EXPECT_THAT(matches_in(comparison_of(folder, {folder / "runs"}, {.metric = "accuracy", .greater_is_better = false}),
                         kRunName),
              ElementsAre("slow", "fast #1"));
  EXPECT_TRUE(fails<ArgumentError>([&] { comparison_of(folder, {folder / "runs"}, {.metric = "eval_acuracy"}); },
                                   {"eval_accuracy"}));
}

TEST(Comparison, ReadsRunsWithoutARecordAndLeavesOutADamagedOne) {
  const TempFolder folder;
  for (const auto& [name, rate] : {std::pair("a", 0.01), {"b", 0.02}, {"c", 0.03}}) {
    train_into(folder / name, {{"learning_rate", rate}, {"report_to", "none"}});
  }
  std::filesystem::remove(folder / "a/run.json");
  folder.write("c/run.json", R"({"status": )");
  const LogCapture log;
  const std::string page = comparison_of(folder, {folder.path()}, {.logger = Logger(log.logger())});
  EXPECT_THAT(matches_in(page, kRunName), ::testing::UnorderedElementsAre("a", "b"));
  EXPECT_THAT(page, HasSubstr(R"(data-value="0.01")"));
  EXPECT_EQ(log.count("a run is left out"), 1);
  EXPECT_TRUE(fails<IoError>([&] { comparison_of(folder, {folder / "c"}); }, {"run.json"}));
  EXPECT_TRUE(fails<IoError>([&] { comparison_of(folder, {folder / "a/runs"}); }, {"not a folder"}));
}

TEST(Report, HasTheLossOfEveryStepWhateverLoggingStepsIsAlsoAfterAResume) {
  const TempFolder folder;
  const auto curve_after = [&](const std::string& name, int64_t stop) {
    Trainer trainer(saving_config(folder / name,
                                  {{"logging_steps", 500}, {"resume_from_checkpoint", "auto"}, {"report_to", "html"}}));
    trainer.add_callback(interrupt_at(stop));
    trainer.train();
    return matches_in(read_bytes(folder / name + "/report.html"), R"re(data-name="loss" data-readings="([^"]*)")re")
        .at(0);
  };
  const std::string whole = curve_after("whole", -1);
  EXPECT_EQ(std::ranges::count(whole, ':'), 9);
  curve_after("cut", 4);
  EXPECT_THAT(read_bytes(folder / "cut/report.html"), HasSubstr("stopped at step 4: a signal or request_stop"));
  EXPECT_EQ(curve_after("cut", -1), whole);
  EXPECT_THAT(read_bytes(folder / "cut/report.html"), HasSubstr("stopped at step 9: it reached num_train_epochs"));
}

TEST(Report, SaysWhyARunFailedAndLeadsWithTheEvaluationsMetrics) {
  const TempFolder folder;
  Trainer trainer(saving_config(folder / "bad", {{"report_to", "html"}}));
  trainer.add_callback(
      at_event("epoch_end", [](const CallbackContext&) { throw std::runtime_error("<the disk> broke"); }));
  EXPECT_THROW(trainer.train(), std::runtime_error);
  EXPECT_THAT(read_bytes(folder / "bad/report.html"), HasSubstr("failed at step 3: &#60;the disk&#62; broke"));
  train_into(folder / "good", {{"report_to", "html"}});
  EXPECT_THAT(matches_in(read_bytes(folder / "good/report.html"), "<small>([^<]*)</small><b>"),
              ElementsAre("Evaluation accuracy", "Evaluation loss", "Training loss", "Step"));
}

}  // namespace
}  // namespace stoker::test
