#include <csignal>
#include <cstring>
#include <thread>

#include "io/files/file.h"
#include "support/events.h"
#include "support/models.h"
#include "support/process.h"

namespace stoker::test {
namespace {

/// A program with dropout, evaluation and the best model, on a little data.
class SmallRun {
 public:
  explicit SmallRun(int64_t steps, std::string program = "lm") : steps_(steps), program_(std::move(program)) {
    Rng rng(0);
    const auto word = [&] { return std::array{"the ", "cat ", "sat\n", "on ", "mat "}.at(rng.below(5)); };
    std::string text;
    while (text.size() < 230) {
      text += word();
    }
    std::string pairs = "source\ttarget\n";
    std::string log = "user,item,timestamp\n";
    for (int row = 0; row < 240; ++row) {
      pairs += row < 30 ? fmt::format("w{0}\t{1} {0}\n", row, rng.below(9)) : "";
      log += fmt::format("u{},i{},{}\n", row % 30, rng.below(40), row);
    }
    folder_.write("text", text);
    folder_.write("pairs.tsv", pairs);
    folder_.write("log.csv", log);
  }

  Process start(const std::string& output, const std::vector<std::string>& more = {}) const {
    std::vector<std::string> flags = to_flags({.output_dir = output,
                                               .resume_from_checkpoint = "auto",
                                               .max_steps = steps_,
                                               .per_device_train_batch_size = 4,
                                               .gradient_accumulation_steps = 2,
                                               .learning_rate = 0.01,
                                               .logging_steps = 1,
                                               .eval_strategy = IntervalStrategy::Epoch,
                                               .save_steps = 2,
                                               .save_total_limit = 2,
                                               .load_best_model_at_end = true});
    const std::map<std::string, std::vector<std::string>> own_flags = {
        {"lm", {"--text=text", "--context=8", "--sample_length=0"}},
        {"recommend", {"--interactions=log.csv", "--context=4", "--per_device_eval_batch_size=2"}},
        {"seq2seq", {"--train=pairs.tsv", "--eval=pairs.tsv", "--heads=2", "--per_device_eval_batch_size=4"}}};
    for (const std::vector<std::string>& part :
         {{"--logging_steps=1", "--save_strategy=steps", "--layers=1", "--width=32", "--dropout=0.1"},
          own_flags.at(program_),
          more}) {
      flags.insert(flags.end(), part.begin(), part.end());
    }
    return {"stoker-" + program_, flags, folder_.path()};
  }

  /// The newest checkpoint is compared too, since the best model may be from before the last resume.
  std::string weights(const std::string& output) const {
    return read_bytes(path(output) + "/model.safetensors") +
           read_bytes(path(output) + "/checkpoint-" + std::to_string(steps_) + "/model.safetensors");
  }
  std::string path(const std::string& output) const { return folder_ / output; }

 private:
  TempFolder folder_;
  int64_t steps_;
  std::string program_;
};

void wait_for_output(const Process& process, const std::string& text) {
  while (process.is_running() && process.output().find(text) == std::string::npos) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST(NewProcess, ResumesFromEveryStepToTheSameBytes) {
  const SmallRun lm(9);  // An epoch is 4 steps.
  ASSERT_EQ(lm.start("whole", {"--save_steps=1", "--save_total_limit=none"}).wait().status, 0);
  for (int step = 1; step < 9; ++step) {
    const std::string output = std::to_string(step);
    const ProcessResult result = lm.start(output, {"--resume_from_checkpoint=whole/checkpoint-" + output}).wait();
    ASSERT_EQ(result.status, 0) << result.output;
    EXPECT_THAT(result.output, HasSubstr("at step " + output));
    EXPECT_TRUE(lm.weights(output) == lm.weights("whole")) << "from step " << step;
  }
}

TEST(NewProcess, RefusesAnotherRunsFolderAndFlagsThatTheWeightsDoNotShow) {
  const SmallRun lm(2);
  ASSERT_EQ(lm.start("run").wait().status, 0);
  const ProcessResult changed = lm.start("run", {"--dropout=0.2", "--heads=2"}).wait();
  EXPECT_EQ(changed.status, 2);
  EXPECT_TRUE(mentions(changed.output, {"dropout was 0.1, and is now 0.2", "heads was 4, and is now 2"}));
  const ProcessResult fresh = lm.start("run", {"--resume_from_checkpoint=none"}).wait();
  EXPECT_EQ(fresh.status, 2);
  EXPECT_THAT(fresh.output, HasSubstr("overwrite_output_dir"));
}

TEST(NewProcess, ResumesAfterSigintAndSigterm) {
  const SmallRun lm(300);
  ASSERT_EQ(lm.start("whole", {"--save_steps=1000", "--load_best_model_at_end=false"}).wait().status, 0);
  const auto start = [&] { return lm.start("broken", {"--save_steps=1000", "--load_best_model_at_end=false"}); };
  for (const int signal : {SIGINT, SIGTERM}) {
    Process process = start();
    wait_for_output(process, " loss ");
    process.send(signal);
    const ProcessResult result = process.wait();
    EXPECT_EQ(result.status, 0);
    EXPECT_THAT(result.output, HasSubstr("resume from 'broken/checkpoint-"));
  }
  ASSERT_EQ(start().wait().status, 0);
  EXPECT_TRUE(lm.weights("broken") == lm.weights("whole"));
}

struct SignalCounts {
  int64_t all = 0;
  int64_t kills_in_saves = 0;
  int64_t stops_before_evaluations = 0;
};

/// A run that says it has stopped must have left a checkpoint of that very step.
void check_stop(const std::string& printed, const std::string& folder, SignalCounts& counts) {
  const std::optional<std::filesystem::path> last = get_last_checkpoint(folder);
  const int64_t step = std::stoll(printed.substr(printed.find("stopped at step ") + std::strlen("stopped at step ")));
  ASSERT_EQ(last ? verify_checkpoint(*last).total_steps : 0, step) << printed;
  counts.stops_before_evaluations +=
      last && mentions(read_bytes(*last / "state.json"), {R"("should_evaluate": true)"}) ? 1 : 0;
}

/// Runs to the end through signals at random moments.
void finish_despite_signals(const SmallRun& run, const std::string& output, Rng& rng, SignalCounts& counts) {
  for (int64_t tries = 0; !::testing::Test::HasFailure(); ++tries, ++counts.all) {
    // Most epochs then end on a step that has no checkpoint yet, so a stop in the evaluation shows in the one it saves.
    Process process =
        run.start(output, {"--save_steps=3", fmt::format("--save_in_background={}", rng.uniform() < 0.5)});
    wait_for_output(process, " parameters for ");  // Most of a short run is loading LibTorch.
    std::this_thread::sleep_for(std::chrono::microseconds(rng.below(80'000 + (tries * 5'000))));
    const int signal = std::array{kKill, SIGTERM, SIGINT}.at(rng.below(3));
    process.send(signal);
    const ProcessResult result = process.wait();
    const bool has_stopped = mentions(result.output, {"stopped at step"});
    EXPECT_FALSE(mentions(result.output, {"not a whole checkpoint"}) || mentions(result.output, {"is lost"}))
        << result.output;
    EXPECT_THAT(result.status, ::testing::AnyOf(0, -signal)) << result.output;
    if (has_stopped) {
      check_stop(result.output, run.path(output), counts);
    } else if (result.status == 0) {
      return;
    } else if (signal != kKill) {
      EXPECT_THAT(result.output, HasSubstr("train_runtime")) << "only a run that has ended may die of this signal";
    }
    counts.kills_in_saves +=
        std::ranges::any_of(list_folder(run.path(output)),
                            [](const std::string& name) { return name.starts_with(".checkpoint"); })
            ? 1
            : 0;
  }
}

class Signals : public ::testing::TestWithParam<std::string> {};

// STOKER_KILLS sets how many there are at least.
TEST_P(Signals, LeaveTheSameBytesHoweverManyCome) {
  const char* asked_for = std::getenv("STOKER_KILLS");
  const SmallRun run(100, GetParam());
  const ProcessResult whole = run.start("whole").wait();
  ASSERT_EQ(whole.status, 0) << whole.output;
  EXPECT_THAT(whole.output, Not(HasSubstr("there is no eval_dataset")));
  SignalCounts counts;
  uint64_t runs = 0;
  for (; counts.all < (asked_for != nullptr ? std::stoll(asked_for) : 8); ++runs) {
    Rng rng(runs);
    const std::string output = "signalled-" + std::to_string(runs);
    finish_despite_signals(run, output, rng, counts);
    ASSERT_TRUE(!HasFailure() && run.weights(output) == run.weights("whole")) << "seed " << runs;
    EXPECT_EQ(event_steps(run.path(output) + "/runs", "train/loss"), to_vector(at::arange(1, 101)));
  }
  std::cout << counts.all << " signals in " << runs << " runs: " << counts.kills_in_saves << " killed a save, and "
            << counts.stops_before_evaluations << " put an evaluation off\n";
}

INSTANTIATE_TEST_SUITE_P(NewProcess, Signals, ::testing::Values("lm", "recommend", "seq2seq"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace stoker::test
