// The programs' --search, stoker-report, and a job with sharded state, each as real processes.

#include <thread>

#include "core/messages/text.h"
#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

class TinyLanguageModel : public ::testing::Test {
 protected:
  TinyLanguageModel() {
    std::string text;
    for (Rng rng(0); text.size() < 2000;) {
      text += std::array{"the ", "cat ", "sat\n", "on ", "mat "}.at(rng.below(5));
    }
    folder.write("text", text);
    folder.write("search.json",
                 R"({"n_trials": 6, "pruning": true, "space": {"learning_rate": {"low": 1e-4, "high": 0.1, "log": true},
                                    "layers": {"low": 1, "high": 2}, "heads": [2, 4, 3]}})");
  }

  static std::vector<std::string> flags(const std::string& more) {
    return split(
        "--text=text --context=8 --width=16 --sample_length=0 --max_steps=60 --save_steps=10 --num_threads=1 " + more,
        " ");
  }
  Process start_search(const std::string& output) const {
    return {"stoker-lm", flags("--search=search.json --eval_strategy=steps --eval_steps=10 --output_dir=" + output),
            folder.path()};
  }
  void wait_for(const Process& process, const std::string& path) const {
    while (process.is_running() && !std::filesystem::exists(folder / path)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  TempFolder folder;
};

TEST_F(TinyLanguageModel, ASearchThatIsKilledEndsAsAWholeOneDoes) {
  const ProcessResult whole = start_search("whole").wait();
  ASSERT_EQ(whole.status, 0) << whole.output;
  EXPECT_TRUE(mentions(whole.output, {"failed", "multiple of", "best eval_loss", "best flags --heads"}));
  for (const char* moment : {"cut/trial-1", "cut/trial-2/run.json", "cut/trial-4"}) {
    Process process = start_search("cut");
    wait_for(process, moment);
    process.send(kKill);
    process.wait();
  }
  ASSERT_EQ(start_search("cut").wait().status, 0);
  for (int trial = 0; trial < 6; ++trial) {
    const auto outcome = [&](const std::string& study) {
      JsonObject record = JsonObject::parse(read_bytes(folder / fmt::format("{}/trial-{}/trial.json", study, trial)));
      record.update({{"starts", 0}, {"start_step", 0}});
      return record.dump();
    };
    EXPECT_EQ(outcome("cut"), outcome("whole"));
  }
}

TEST_F(TinyLanguageModel, TwoProcessesShareAStudy) {
  Process one = start_search("out");
  const ProcessResult second = start_search("out").wait();
  const ProcessResult first = one.wait();
  ASSERT_EQ(first.status + second.status, 0) << first.output << second.output;
  for (int trial = 0; trial < 6; ++trial) {
    const std::string start = fmt::format("trial {} (of 0 to 5)", trial);
    EXPECT_NE(first.output.find(start) == std::string::npos, second.output.find(start) == std::string::npos) << trial;
  }
}

TEST_F(TinyLanguageModel, ABadSearchFileGetsOneMessageAndStatusTwo) {
  for (const auto& [contents, cause] : {std::pair(R"({"space": {"layrs": [1]}})", "'--layers'"),
                                        {R"({"space": {"optim": ["muon", "lino"]}})", "'lion'"},
                                        {R"({"space": {"layers": [1, 1.5]}})", "layers must be"},
                                        {R"({"learning_rate": [1]})", "no \"space\""},
                                        {R"({"space": {"layers": [1]}, "trials": 2})", "'n_trials'"},
                                        {R"({"space": {"optim": {"low": 1, "high": 2}}})", "no number"},
                                        {R"({"space": {"layers": [1]}, "metric": "eval_los"})", "'eval_loss'"}}) {
    folder.write("search.json", contents);
    const ProcessResult result = start_search("out").wait();
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.output, HasSubstr(cause));
  }
}

TEST_F(TinyLanguageModel, ItsOwnFlagsReachTheComparisonAndItsLogFitsEightyColumns) {
  folder.write("a.json", R"({"layers": 1})");
  const ProcessResult result =
      Process("stoker-lm", flags("--config=a.json --output_dir=a --logging_steps=20"), folder.path()).wait();
  EXPECT_TRUE(mentions(result.output, {"the results are in 'a'", "train_tokens_per_second"}));
  for (const std::string& line :
       split(result.output + Process("stoker-lm", {"-h"}, folder.path()).wait().output, "\r\n")) {
    EXPECT_LE(line.size(), 80U) << line;
  }
  Process("stoker-lm", flags("--layers=2 --output_dir=b --logging_steps=20"), folder.path()).wait();
  ASSERT_EQ(Process("stoker-report", {"a", "b", "--greater_is_better", "--output=comparison.html"}, folder.path())
                .wait()
                .status,
            0);
  EXPECT_THAT(read_bytes(folder / "comparison.html"), HasSubstr(R"(class="setting" title="layers")"));
  EXPECT_EQ(Process("stoker-report", {"a", "absent"}, folder.path()).wait().status, 2);
}

TEST_F(TinyLanguageModel, AShardedJobResumesExactlyAfterARankIsKilled) {
  const auto start = [&](const std::string& output) {
    return start_ranks(
        3, "stoker-lm",
        flags("--shard_optimizer_state=true --dropout=0.1 --layers=1 --resume_from_checkpoint=auto --output_dir=" +
              output),
        folder.path());
  };
  const auto killed = start("cut");
  wait_for(*killed[1], "cut/checkpoint-20");
  killed[1]->send(kKill);
  for (const auto& rank : killed) {
    EXPECT_NE(rank->wait().status, 0);
  }
  for (const char* output : {"cut", "whole"}) {
    for (const auto& rank : start(output)) {
      const ProcessResult result = rank->wait();
      ASSERT_EQ(result.status, 0) << result.output;
    }
  }
  EXPECT_TRUE(read_bytes(folder / "cut/model.safetensors") == read_bytes(folder / "whole/model.safetensors"));
}

}  // namespace
}  // namespace stoker::test
