#include <csignal>
#include <thread>

#include <fmt/format.h>

#include <stoker/tabular/table.h>

#include "support/events.h"
#include "support/process.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

class Recommend : public ::testing::Test {
 protected:
  using Flags = std::vector<std::string>;
  using Histories = std::vector<std::vector<int64_t>>;
  static constexpr int64_t kItems = 60;

  /// Each user walks round the catalogue, 7 items at a step.
  static Histories walks(int64_t users = kItems, int64_t length = 12) {
    Histories histories(users);
    for (int64_t user = 0; user < users; ++user) {
      for (int64_t step = 0; step < length; ++step) {
        histories[user].push_back((user + (7 * step)) % kItems);
      }
    }
    return histories;
  }

  /// The time of an item is its place in the history.
  void write_log(const Histories& histories, const std::string& name = "log.csv") const {
    std::string text = "userId,movieId,timestamp\n";
    for (size_t user = 0; user < histories.size(); ++user) {
      for (size_t step = 0; step < histories[user].size(); ++step) {
        text += fmt::format("u{},{:03},{}\n", user, histories[user][step], step);
      }
    }
    folder_.write(name, text);
  }

  static Flags small(const std::string& output, const Flags& more) {
    Flags flags = {"--interactions=log.csv",
                   "--output_dir=" + output,
                   "--layers=1",
                   "--width=16",
                   "--context=4",
                   "--max_steps=6",
                   "--num_threads=1",
                   "--learning_rate=0.03",
                   "--for_spreadsheets=false"};
    flags.insert(flags.end(), more.begin(), more.end());
    return flags;
  }

  ProcessResult run(const Flags& flags) const { return Process("stoker-recommend", flags, folder_.path()).wait(); }

  /// Returns what it printed.
  std::string train(const std::string& output, const Flags& more = {}) const {
    const ProcessResult result = run(small(output, more));
    EXPECT_EQ(result.status, 0) << result.output;
    return result.output;
  }

  std::string file(const std::string& name) const { return read_bytes(folder_ / name); }
  std::string weights(const std::string& output) const { return file(output + "/model.safetensors"); }
  double figure(const std::string& output, const std::string& key) const {
    return JsonObject::parse(file(output + "/all_results.json")).get<double>(key);
  }

  /// The steps and values of `key` in the log.
  std::vector<std::pair<double, double>> curve(const std::string& output, const std::string& key) const {
    std::vector<std::pair<double, double>> points;
    for (const Metrics& entry : TrainerState::from_json_text(file(output + "/trainer_state.json")).log_history) {
      if (entry.contains(key)) {
        points.emplace_back(entry.at("step"), entry.at(key));
      }
    }
    return points;
  }

  std::map<std::string, std::vector<std::string>> recommendations(const std::string& name) const {
    const tabular::Table table = tabular::read_table(folder_ / name);
    const std::vector<std::string> items = table.texts("item");
    const std::vector<int64_t> ranks = to_vector(table.numbers("rank", {.dtype = at::kLong}));
    std::map<std::string, std::vector<std::string>> lists;
    for (size_t row = 0; const std::string& user : table.texts("user")) {
      lists[user].push_back(items[row]);
      EXPECT_EQ(ranks[row++], lists[user].size());
    }
    return lists;
  }

  void expect_same_results(const std::string& output, const std::string& other) const {
    EXPECT_TRUE(weights(output) == weights(other)) << output;
    EXPECT_EQ(file(output + "/recommendations.csv"), file(other + "/recommendations.csv")) << output;
    for (const char* key : {"loss", "eval_ndcg_at_10", "eval_popularity_ndcg_at_10"}) {
      EXPECT_EQ(curve(output, key), curve(other, key)) << output << ": " << key;
    }
  }

  TempFolder folder_;
};

TEST_F(Recommend, LearnsALogWithItsDefaultsAndRecommendsWhatFollowsEachWholeHistory) {
  Histories histories = walks();
  histories.push_back({5});
  histories.push_back({5, 12});
  write_log(histories);
  const ProcessResult result = run({"--interactions", "log.csv", "--num_threads=1"});
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_TRUE(mentions(result.output, {"--width 64", "eval_recall_at_10 1.0000  (popularity 0.", "2 of the 62 users"}));
  EXPECT_GT(figure("runs/recommend", "eval_ndcg_at_10"), 0.95);
  EXPECT_LT(figure("runs/recommend", "eval_popularity_ndcg_at_10"), 0.2);

  const auto lists = recommendations("runs/recommend/recommendations.csv");
  ASSERT_EQ(lists.size(), histories.size());
  for (size_t user = 0; user < histories.size(); ++user) {
    const std::vector<std::string>& items = lists.at(fmt::format("u{}", user));
    ASSERT_EQ(items.size(), 10);
    EXPECT_EQ(items[0], fmt::format("'{:03}", (histories[user].back() + 7) % kItems));
  }
}

TEST_F(Recommend, PopularityCountsOnlyTrainingItemsAndSkipsWhatAUserHasHad) {
  // In training, item 1 comes 4 times, 2 comes 3 times, 3 twice, 4 once, and 5 and 6 never.
  write_log({{1, 2, 6, 3}, {1, 2, 3, 6, 5}, {1, 6, 4}, {1, 2}, {3, 4}});
  train("out");
  const auto gain = [](double place) { return 1 / std::log2(place + 1); };
  EXPECT_NEAR(figure("out", "eval_popularity_ndcg_at_10"), (gain(1) + gain(2) + gain(3)) / 3, 1e-6);
  train("kept", {"--keep_seen=true"});
  EXPECT_NEAR(figure("kept", "eval_popularity_ndcg_at_10"), (gain(3) + gain(5) + gain(4)) / 3, 1e-6);
}

TEST_F(Recommend, TheLastItemsChangeNoChoiceAndThoseBeforeChangeNoWeight) {
  Histories histories = walks();
  write_log(histories);
  train("plain", {"--eval_steps=2"});
  for (std::vector<int64_t>& history : histories) {
    history.back() = (history.back() + 1) % kItems;
  }
  write_log(histories);
  train("last", {"--eval_steps=2"});
  EXPECT_TRUE(weights("last") == weights("plain"));
  EXPECT_EQ(curve("plain", "eval_validation_ndcg_at_10").size(), 3);
  EXPECT_EQ(curve("last", "eval_validation_ndcg_at_10"), curve("plain", "eval_validation_ndcg_at_10"));
  EXPECT_NE(figure("last", "eval_loss"), figure("plain", "eval_loss"));

  for (std::vector<int64_t>& history : histories) {
    history[history.size() - 2] = 0;
  }
  write_log(histories);
  train("both", {"--eval_strategy=no"});
  EXPECT_TRUE(weights("both") == weights("plain/checkpoint-6"));
}

TEST_F(Recommend, ASearchJudgesItsTrialsOnTheValidationData) {
  write_log(walks());
  folder_.write("search.json", R"({"sampler": "grid", "space": {"learning_rate": [0, 0.01]}})");
  EXPECT_TRUE(mentions(train("out", {"--search=search.json"}), {"best eval_validation_ndcg_at_10", "rate 0.01"}));
}

TEST_F(Recommend, TrainsOnAndLeavesOutItemsFarOlderThanTheContext) {
  Histories histories = walks(8, 50);
  std::ranges::fill(histories, histories.front());
  histories.push_back({7});
  histories.push_back({100, 101});
  write_log(histories);
  train("out", {"--max_steps=60", "--dropout=0", "--top_k=20", "--eval_strategy=no"});
  const auto lists = recommendations("out/recommendations.csv");
  EXPECT_EQ(lists.at("u8").front(), "014");
  EXPECT_THAT(lists.at("u0"), ::testing::UnorderedElementsAre("100", "101"));
}

TEST_F(Recommend, SaysWhenTargetsAreRepeatsAndCanRankThem) {
  Histories histories = walks();
  for (std::vector<int64_t>& history : histories) {
    history.back() = history.front();
  }
  write_log(histories);
  EXPECT_TRUE(mentions(train("out", {"--cutoffs=60"}), {"100% of the held-out items are repeats", "--keep_seen true"}));
  EXPECT_EQ(figure("out", "eval_recall_at_60"), 0);
  EXPECT_THAT(train("kept", {"--cutoffs=60", "--keep_seen=true"}), Not(HasSubstr("repeats")));
  EXPECT_EQ(figure("kept", "eval_recall_at_60"), 1);
}

TEST_F(Recommend, OtherOrdersFormatsAndDatesGiveTheSameResults) {
  const Histories histories = walks();
  write_log(histories);
  train("plain");
  std::string reversed = "\xEF\xBB\xBFWhen;Product ID;Who\r\n";
  std::string tied;
  for (size_t step = 0; step < 12; ++step) {
    for (size_t user = histories.size(); user-- > 0;) {
      reversed += fmt::format("{}.12.2020 08:00;{:03};u{} \r\n", 20 - step, histories[user][11 - step], user);
      tied +=
          fmt::format(R"({{"customer_id": "u{}", "sku": "{:03}", "ts": {}}})", user, histories[user][step], step / 5);
      tied += "\n";
    }
  }
  train("reversed", {"--interactions", folder_.write("a.csv", reversed), "--user_column=Who", "--time_column=When"});
  expect_same_results("reversed", "plain");
  train("tied", {"--interactions", folder_.write("b.jsonl", tied)});
  expect_same_results("tied", "plain");
}

TEST_F(Recommend, ASavedModelOrACheckpointGivesTheSameWithoutTraining) {
  write_log(walks());
  train("out");
  for (const char* model : {"--model=out", "--model=out/checkpoint-6"}) {
    const ProcessResult result =
        run({model, "--interactions=log.csv", "--output_dir=again", "--for_spreadsheets=false", "--num_threads=1"});
    ASSERT_EQ(result.status, 0) << result.output;
    EXPECT_EQ(file("again/recommendations.csv"), file("out/recommendations.csv"));
    EXPECT_EQ(figure("again", "eval_ndcg_at_10"), figure("out", "eval_ndcg_at_10"));
    EXPECT_FALSE(std::filesystem::exists(folder_ / "again/model.safetensors"));
  }
  folder_.write("new.csv", "user,item,time\n=1+1,003,1\n=1+1,unheard,2\nnobody,unheard,1\n");
  const ProcessResult result = run({"--model=out", "--interactions=new.csv", "--top_k=3", "--recommendations=to/top"});
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_THAT(result.output, HasSubstr("2 of the 3 rows have an item that --model does not know"));
  EXPECT_THAT(recommendations("to/top"), ElementsAre(::testing::Pair("'=1+1", ::testing::SizeIs(3))));
}

TEST_F(Recommend, WindowsMakeOneCurveAndNeverTrainOnTheFuture) {
  const Flags flags = {"--incremental=true", "--window_length=3", "--logging_steps=1", "--save_total_limit=none"};
  Histories histories = walks();
  write_log(histories);
  train("out", flags);
  EXPECT_EQ(event_steps(folder_ / "out/runs", "train/loss"), to_vector(at::arange(1, 19)));
  EXPECT_THAT(event_steps(folder_ / "out/runs", "eval/ndcg_at_10"), ElementsAre(6, 12, 18));
  const auto rates = curve("out", "learning_rate");
  ASSERT_EQ(rates.size(), 18);
  EXPECT_GT(rates[1].second, rates[5].second);
  EXPECT_EQ(rates[1].second, rates[13].second);
  const auto scores = curve("out", "eval_ndcg_at_10");
  EXPECT_EQ(figure("out", "eval_ndcg_at_10"), scores.at(2).second);
  EXPECT_NEAR(figure("out", "eval_mean_ndcg_at_10"), (scores[0].second + scores[1].second + scores[2].second) / 3,
              1e-9);

  for (std::vector<int64_t>& history : histories) {
    std::reverse(history.begin() + 6, history.end());
  }
  write_log(histories);
  train("other", flags);
  EXPECT_TRUE(weights("other/checkpoint-12") == weights("out/checkpoint-12"));
  EXPECT_FALSE(weights("other") == weights("out"));
}

TEST_F(Recommend, ResumesWithinAndBetweenWindowsToTheSameBytes) {
  write_log(walks());
  Flags flags = {"--incremental=true", "--windows=4", "--logging_steps=1", "--save_steps=3", "--save_total_limit=none"};
  train("whole", flags);
  for (const char* step : {"6", "9", "18"}) {
    flags.push_back(fmt::format("--resume_from_checkpoint=whole/checkpoint-{}", step));
    EXPECT_THAT(train(step, flags), Not(HasSubstr("[warning]")));
    expect_same_results(step, "whole");
    EXPECT_EQ(figure(step, "eval_mean_ndcg_at_10"), figure("whole", "eval_mean_ndcg_at_10"));
  }
}

TEST_F(Recommend, EndsWithTheSameBytesAfterAKill) {
  write_log(walks());
  for (const std::string mode : {"--incremental=false", "--incremental=true"}) {
    const Flags flags = {mode, "--max_steps=30", "--logging_steps=1", "--save_steps=4",
                         "--resume_from_checkpoint=auto"};
    train("whole" + mode, flags);
    Process process("stoker-recommend", small("killed" + mode, flags), folder_.path());
    const std::string late = folder_ / fmt::format("killed{}/checkpoint-{}", mode, mode.ends_with("true") ? 38 : 8);
    while (process.is_running() && !std::filesystem::exists(late)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    process.send(kKill);
    process.wait();
    EXPECT_THAT(train("killed" + mode, flags), HasSubstr("resuming from"));
    expect_same_results("killed" + mode, "whole" + mode);
  }
  write_log(walks(kItems, 13));
  const ProcessResult changed = run(small("whole--incremental=false", {"--resume_from_checkpoint=auto"}));
  EXPECT_EQ(changed.status, 2);
  EXPECT_THAT(changed.output, HasSubstr("data_checksum"));
}

TEST_F(Recommend, TwoRanksGiveWhatOneProcessDoes) {
  write_log(walks());
  Flags flags = {"--dropout=0", "--incremental=true", "--windows=3", "--per_device_eval_batch_size=7"};
  flags.emplace_back("--per_device_train_batch_size=16");
  train("one", flags);
  flags.back() = "--per_device_train_batch_size=8";
  const auto ranks = start_ranks(2, "stoker-recommend", small("two", flags), folder_.path());
  const ProcessResult first = ranks[0]->wait();
  const ProcessResult second = ranks[1]->wait();
  ASSERT_EQ(first.status + second.status, 0) << first.output << second.output;
  EXPECT_THAT(second.output, Not(HasSubstr("recall")));
  EXPECT_NEAR(figure("two", "eval_loss"), figure("one", "eval_loss"), 1e-3);
  EXPECT_NEAR(figure("two", "eval_popularity_ndcg_at_10"), figure("one", "eval_popularity_ndcg_at_10"), 1e-9);
  const auto of_two = recommendations("two/recommendations.csv");
  for (const auto& [user, items] : recommendations("one/recommendations.csv")) {
    EXPECT_THAT(of_two.at(user), ::testing::Contains(items.front()));
  }
}

TEST_F(Recommend, ALogWithNoHeaderOrWithAnonymousRowsGivesTheSameModel) {
  const Histories histories = walks();
  write_log(histories);
  train("clean");
  std::string colons;
  for (size_t user = 0; user < histories.size(); ++user) {
    for (size_t step = 0; step < histories[user].size(); ++step) {
      colons += fmt::format("u{}::{:03}::5::{}\n", user, histories[user][step], step);
    }
  }
  const std::string with_visitors = file("log.csv") + "NA,007,1\n,014,2\nNA,021,3\nNA,028,4\n";
  folder_.write("log.csv", colons);
  train("colons", {"--has_header=false"});
  EXPECT_EQ(weights("colons"), weights("clean"));
  folder_.write("log.csv", with_visitors);
  EXPECT_THAT(train("visitors"), HasSubstr("4 of the 724 rows have no user"));
  EXPECT_EQ(weights("visitors"), weights("clean"));
}

TEST_F(Recommend, ReadsALogAsNumPyAndPandasWriteIt) {
  std::string csv = "user,item,time\n";
  std::string spaced = "# user item time\n";
  std::string split = R"({"columns":["user","item","time"],"data":[)";
  for (int64_t row = 0; row < 200; ++row) {
    csv += fmt::format("{},{},{}\n", row % 20, row % 13, row);
    spaced += fmt::format("{:4} {:4} {:4}\n", row % 20, row % 13, row);
    split += fmt::format("[{},{},{}]{}", row % 20, row % 13, row, row < 199 ? "," : "]}");
  }
  for (const auto& [name, text] : {std::pair("csv", csv), {"spaced", spaced}, {"split", split}}) {
    folder_.write("log.csv", text);
    train(name);
    EXPECT_TRUE(weights(name) == weights("csv")) << name;
  }
}

TEST_F(Recommend, BadInputGetsOneMessageAndStatusTwo) {
  write_log(walks());
  const auto log = [&](const std::string& name, const std::string& text) {
    return Flags{"--interactions", folder_.write(name, text)};
  };
  const std::vector<std::pair<Flags, std::string>> cases = {
      {{"--interactions", folder_.write("two.csv", "1,5\n1,6\n"), "--has_header=false"}, "too few columns"},
      {log("a", "user,item,time\nann,1,1\nann,,2\n"), "line 3, column 'item': the id is missing"},
      {log("b", "user,item,time\nann,1,1\nann,2,soon\n"), "'soon'"},
      {log("c", "user,item,rating\nann,1,5\n"), "--time_column (none"},
      {log("d", "user,item,time\nann,1,1\nann,2,2\nann,3,3\n"), "nothing to train on"},
      {{"--item_column=movie"}, "did you mean 'movieId'"},
      {{"--train=sessions.parquet"}, "give either"},
      {{"--heads=3"}, "multiple"},
      {{"--width=500000"}, "lower --width"},
      {{"--cutoffs=2000000000"}, "lower --cutoffs"},
      {{"--delimiter=::"}, "--delimiter must be one"},
      {{"--model=out"}, "--layers is for a new model"},
      {{"--recommendations=log.csv"}, "would overwrite"},
      {{"--incremental=true", "--window_length=1d"}, "needs two windows"},
      {{"--incremental=true", "--eval_strategy=epoch", "--load_best_model_at_end"}, "the future"},
  };
  for (auto [flags, cause] : cases) {
    flags.emplace_back("--log_level=error");
    const ProcessResult result = run(small("out", flags));
    EXPECT_EQ(result.status, 2) << result.output;
    EXPECT_TRUE(mentions(result.output, {"error: ", cause}));
    EXPECT_EQ(std::ranges::count(result.output, '\n'), 1) << result.output;
  }
}

}  // namespace
}  // namespace stoker::test
