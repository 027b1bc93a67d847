#include <filesystem>
#include <string>
#include <vector>

#include "support/process.h"
#include "support/testing.h"

namespace stoker::test {
namespace {

/// Runs `program` to its end, with the `output_dir` "out", and returns what it printed.
std::string run_into_out(const std::string& program, const TempFolder& folder, std::vector<std::string> flags) {
  flags.insert(flags.end(), {"--output_dir=out", "--num_threads=1"});
  const ProcessResult result = Process(program, flags, folder.path()).wait();
  EXPECT_EQ(result.status, 0) << result.output;
  return result.output;
}

double saved_figure(const std::string& output_dir, const std::string& key) {
  return JsonObject::parse(read_bytes(output_dir + "/all_results.json")).get<double>(key);
}

/// Leaves "out" as a crash would have, had it come before these were written. Returns the final weights that it had.
std::string cut_back(const TempFolder& folder, const std::vector<std::string>& checkpoints) {
  std::string weights = read_bytes(folder / "out/model.safetensors");
  EXPECT_TRUE(std::filesystem::remove(folder / "out/model.safetensors"));
  for (const std::string& checkpoint : checkpoints) {
    EXPECT_GT(std::filesystem::remove_all(folder / ("out/" + checkpoint)), 0U) << checkpoint;
  }
  return weights;
}

TEST(Examples, TheMinimalOneIsTheReadmesCodeAndLearns) {
  EXPECT_THAT(read_bytes(source_path("README.md")), HasSubstr(read_bytes(source_path("examples/minimal.cpp"))));
  const TempFolder folder;
  const ProcessResult result = Process("stoker-minimal", {}, folder.path()).wait();
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_GT(saved_figure(folder / "runs/circle", "eval_accuracy"), 0.95);
  const ProcessResult help = Process("stoker-minimal", {"--help"}, folder.path()).wait();
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.output, HasSubstr("--learning_rate"));
}

TEST(Examples, TheSubclassLearnsAndLogsItsTerms) {
  const TempFolder folder;
  const ProcessResult result = Process("stoker-distill", {"--output_dir", "out"}, folder.path()).wait();
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_GT(saved_figure(folder / "out", "eval_accuracy"), 0.9);
  EXPECT_GT(saved_figure(folder / "out", "train_loss_teacher"), 0);
}

TEST(OnlineExample, TheServedErrorStaysLowWhileTheSignalDrifts) {
  const TempFolder folder;
  run_into_out("stoker-online", folder, {"--max_steps=1500"});
  EXPECT_LT(saved_figure(folder / "out", "served_mse"), 0.1);
  EXPECT_GT(saved_figure(folder / "out", "frozen_mse"), 1);
}

TEST(PpoExample, BalancesThePoleAndStopsThere) {
  const TempFolder folder;
  EXPECT_THAT(run_into_out("stoker-ppo", folder, {}), HasSubstr("reward has reached"));
  EXPECT_GT(saved_figure(folder / "out", "train_kl"), 0);
}

TEST(SearchExample, PrunesAndFindsAGoodClassifier) {
  const TempFolder folder;
  EXPECT_TRUE(mentions(run_into_out("stoker-search", folder, {"--num_train_epochs=3"}), {"is pruned", "best {"}));
}

TEST(GanExample, LearnsTheRing) {
  const TempFolder folder;
  run_into_out("stoker-gan", folder, {});
  EXPECT_GT(saved_figure(folder / "out", "eval_on_target"), 0.5);
  EXPECT_GE(saved_figure(folder / "out", "eval_modes"), 5);
}

TEST(GanExample, ResumesExactly) {
  const TempFolder folder;
  const std::vector<std::string> flags = {"--max_steps=100", "--save_steps=50"};
  run_into_out("stoker-gan", folder, flags);
  const std::string unbroken = cut_back(folder, {"checkpoint-100"});
  EXPECT_THAT(run_into_out("stoker-gan", folder, flags), HasSubstr("out/checkpoint-50"));
  EXPECT_TRUE(read_bytes(folder / "out/model.safetensors") == unbroken);
}

TEST(PinnExample, FindsTheSolutionAndLbfgsImprovesOnAdam) {
  const TempFolder folder;
  run_into_out("stoker-pinn", folder, {});
  EXPECT_LT(saved_figure(folder / "out", "eval_mse"), 1e-4);
  EXPECT_LT(saved_figure(folder / "out", "eval_loss"), saved_figure(folder / "out/adam", "eval_loss") / 2);
}

TEST(PinnExample, ResumesExactlyInEitherStage) {
  const TempFolder folder;
  const std::vector<std::string> flags = {"--max_steps=100", "--save_steps=50"};
  run_into_out("stoker-pinn", folder, flags);

  const std::string unbroken = cut_back(folder, {"checkpoint-15", "checkpoint-20"});
  EXPECT_THAT(run_into_out("stoker-pinn", folder, flags), HasSubstr("out/checkpoint-10"));
  EXPECT_TRUE(read_bytes(folder / "out/model.safetensors") == unbroken);

  cut_back(folder, {"adam/checkpoint-100", "checkpoint-5", "checkpoint-10", "checkpoint-15", "checkpoint-20"});
  EXPECT_THAT(run_into_out("stoker-pinn", folder, flags), HasSubstr("out/adam/checkpoint-50"));
  EXPECT_TRUE(read_bytes(folder / "out/model.safetensors") == unbroken);
}

}  // namespace
}  // namespace stoker::test
