#include <csignal>
#include <thread>

#include "support/events.h"
#include "support/models.h"
#include "support/process.h"

namespace stoker::test {
namespace {

/// `stoker-lm` with dropout, evaluation and the best model, on a small text.
class SmallLm {
 public:
  explicit SmallLm(int64_t steps) : steps_(steps) {
    Rng rng(0);
    std::string text;
    while (text.size() < 230) {
      text += std::array{"the ", "cat ", "sat\n", "on ", "mat "}.at(rng.below(5));
    }
    folder_.write("text", text);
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
    flags.insert(flags.end(), {"--logging_steps=1", "--text=text", "--layers=1", "--width=32", "--context=8",
                               "--dropout=0.1", "--sample_length=0"});
    flags.insert(flags.end(), more.begin(), more.end());
    return {"stoker-lm", flags, folder_.path()};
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
};

void wait_for_output(const Process& process, const std::string& text) {
  while (process.is_running() && process.output().find(text) == std::string::npos) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST(NewProcess, ResumesFromEveryStepToTheSameBytes) {
  const SmallLm lm(9);  // An epoch is 4 steps.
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
  const SmallLm lm(2);
  ASSERT_EQ(lm.start("run").wait().status, 0);
  const ProcessResult changed = lm.start("run", {"--dropout=0.2", "--heads=2"}).wait();
  EXPECT_EQ(changed.status, 2);
  EXPECT_TRUE(mentions(changed.output, {"dropout was 0.1, and is now 0.2", "heads was 4, and is now 2"}));
  const ProcessResult fresh = lm.start("run", {"--resume_from_checkpoint=none"}).wait();
  EXPECT_EQ(fresh.status, 2);
  EXPECT_THAT(fresh.output, HasSubstr("overwrite_output_dir"));
}

TEST(NewProcess, ResumesAfterSigintAndSigterm) {
  const SmallLm lm(300);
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

/// Runs to the end through SIGKILLs at random moments, and returns how many there were.
int64_t finish_despite_kills(const SmallLm& lm, const std::string& output, Rng& rng) {
  for (int64_t kills = 0;; ++kills) {
    Process process =
        lm.start(output, {rng.uniform() < 0.5 ? "--save_in_background=true" : "--save_in_background=false"});
    // Most of a short run is loading LibTorch, so the clock starts where Stoker does.
    wait_for_output(process, "[info]");
    std::this_thread::sleep_for(std::chrono::microseconds(rng.below(150'000 + (kills * 10'000))));
    process.send(SIGKILL);
    const ProcessResult result = process.wait();
    EXPECT_THAT(result.output, Not(HasSubstr("[warning]"))) << "no checkpoint may be damaged or lost";
    if (result.status != -SIGKILL) {
      EXPECT_EQ(result.status, 0) << result.output;
      return kills;
    }
  }
}

// STOKER_KILLS sets how many there are at least.
TEST(NewProcess, EndsWithTheSameBytesHoweverOftenItIsKilled) {
  const char* asked_for = std::getenv("STOKER_KILLS");
  const SmallLm lm(100);
  ASSERT_EQ(lm.start("whole").wait().status, 0);
  int64_t kills = 0;
  uint64_t runs = 0;
  for (; kills < (asked_for != nullptr ? std::stoll(asked_for) : 12); ++runs) {
    Rng rng(runs);
    const std::string output = "killed-" + std::to_string(runs);
    kills += finish_despite_kills(lm, output, rng);
    ASSERT_TRUE(lm.weights(output) == lm.weights("whole")) << "seed " << runs;
    EXPECT_EQ(event_steps(lm.path(output) + "/runs", "train/loss"), to_vector(at::arange(1, 101)));
  }
  std::cout << kills << " kills in " << runs << " runs\n";
}

}  // namespace
}  // namespace stoker::test
