#include "core/messages/text.h"
#include "support/testing.h"

namespace stoker::test {
namespace {

struct OwnFlags {
  std::string data = "train.csv";
  int width = 32;
  bool shuffle = false;
  std::optional<double> noise;
  std::vector<std::string> columns;

  TrainingArguments parse(std::vector<const char*> words) {
    words.insert(words.begin(), "program");
    return parse_flags(static_cast<int>(words.size()), words.data(), {},
                       {{"data", data, "Names the file."},
                        {"--hidden-width", width, ""},
                        {"shuffle", shuffle, ""},
                        {"noise", noise, ""},
                        {"columns", columns, ""}});
  }
};

TEST(ProgramFlags, AreSetBesideTheArgumentsAndRecordedInThem) {
  const TempFolder folder;
  const std::string file = folder.write("a.json", R"({"data": "a.csv", "hidden_width": 8, "max_steps": 3})");
  OwnFlags flags;
  const TrainingArguments args = flags.parse(
      {"--hidden-width=9", "--config", file.c_str(), "--shuffle", "--columns", "a, b", "c", "--noise", "-1"});
  EXPECT_EQ(args.max_steps, 3);
  EXPECT_EQ(flags.width, 9);
  EXPECT_EQ(args.program_arguments.dump(),
            R"({"columns":["a","b","c"],"data":"a.csv","hidden_width":9,"noise":-1.0,"shuffle":true})");
  EXPECT_EQ(parse_flags(to_flags(args)), args);
  save_arguments(args, file);
  EXPECT_EQ(OwnFlags().parse({"--config", file.c_str()}), args);
  flags.parse({"--data", "--- a title", "--shuffle", "N", "--noise", ""});
  EXPECT_FALSE(flags.shuffle || flags.noise);
  EXPECT_EQ(flags.data, "--- a title");
}

TEST(ProgramFlags, AMistakeIsNamed) {
  const TempFolder folder;
  const std::string file = folder.write("a.json", R"({"dtaa": "a.csv"})");
  EXPECT_TRUE(fails<ArgumentError>([] { OwnFlags().parse({"--dta", "x"}); }, {"'--data'"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { OwnFlags().parse({"--config", file.c_str()}); }, {"a.json", "'--data'"}));
  EXPECT_TRUE(fails<ArgumentError>([] { OwnFlags().parse({"--data", "--max_steps", "3"}); }, {"--data needs a value"}));
  EXPECT_TRUE(fails<ArgumentError>([] { OwnFlags().parse({"--hidden_width", "1e10"}); }, {"--hidden_width"}));
}

TEST(ProgramFlags, TheHelpIsGroupedAndFitsEightyColumns) {
  try {
    OwnFlags().parse({"--data", "other", "--nonsense", "-h"});
    ADD_FAILURE() << "there was no help";
  } catch (const HelpRequested& help) {
    EXPECT_TRUE(
        mentions(help.what(), {"--data text (default: train.csv)\n      Names the file.", "\nOptimizer:\n  --optim"}));
    for (const std::string& line : split(help.what(), "\n")) {
      EXPECT_LE(line.size(), 80U) << line;
    }
  }
}

}  // namespace
}  // namespace stoker::test
