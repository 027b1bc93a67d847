#include "support/models.h"
#include "support/utf16.h"

#ifndef _WIN32
#include <sys/stat.h>
#endif

namespace stoker::test {
namespace {

#ifndef _WIN32
TEST(TextFile, IsNeverWrittenOverAPipeOrADevice) {
  const TempFolder folder;
  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(fails<IoError>([&] { write_text_file(folder / "pipe", "text"); }, {"pipe", "not a plain file"}));
  EXPECT_TRUE(std::filesystem::is_fifo(folder / "pipe"));
}
#endif

TEST(TextFile, ReadsTheSameTextHoweverItWasSaved) {
  const std::string clean = "café “5 €”\nend\n";
  const TempFolder folder;
  for (const std::string& bytes :
       {clean, "\xEF\xBB\xBF" + clean, std::string("café “5 €”\r\nend\r"),
        std::string("caf\xE9 \x93") + "5 \x80\x94\r\nend\r\n",
        utf16(u"\uFEFFcafé “5 €”\r\nend\r\n", std::endian::little), utf16(u"\uFEFFcafé “5 €”\nend\n", std::endian::big),
        utf16(u"café “5 €”\nend\n", std::endian::little)}) {
    EXPECT_EQ(read_text_file(folder.write("text", bytes)), clean);
  }
  EXPECT_EQ(read_text_file(folder.write("text", utf16(u"\uFEFF𝄞語", std::endian::little))), "𝄞語");
}

TEST(TextFile, ReadsTheUndefinedBytesOfWindows1252AsWindowsDoes) {
  const TempFolder folder;
  EXPECT_EQ(read_text_file(folder.write("text", "\x81 \x8D \x8F \x90 \x9D \x80")),
            "\u0081 \u008D \u008F \u0090 \u009D €");
}

TEST(TextFile, ConvertsALongTextWholeAndFindsALoneSurrogateAtItsEnd) {
  std::u16string wide = u"\uFEFF";
  std::string clean;
  for (int line = 0; line < 50'000; ++line) {
    wide += u"語𝄞\n";
    clean += "語𝄞\n";
  }
  const TempFolder folder;
  const std::string bytes = utf16(wide, std::endian::little);
  EXPECT_TRUE(read_text_file(folder.write("text", bytes)) == clean);
  EXPECT_TRUE(
      fails<IoError>([&] { read_text_file(folder.write("text", bytes + "\x01\xDC")); }, {"line 50001", "byte 400002"}));
}

TEST(TextFile, RefusesWhatItWouldHaveToGuess) {
  const TempFolder folder;
  const auto read = [&](const std::string& bytes) { return [&, bytes] { read_text_file(folder.write("t", bytes)); }; };
  EXPECT_TRUE(fails<IoError>(read("naïve café\nna\xEFve"), {"line 2", "0xEF"}));
  EXPECT_TRUE(fails<IoError>(read(std::string("\x7F"
                                              "ELF-binary\0\1",
                                              13)),
                             {"zero bytes"}));
  EXPECT_TRUE(fails<IoError>(read("\xFF\xFEx"), {"UTF-16"}));
}

TEST(Flags, TakeEverySpellingOfAValue) {
  const TrainingArguments args =
      parse_flags({"--learning_rate", "1e-3", "--max-steps=1e3", "--disable_tqdm", "--group_by_length", "True",
                   "--eval_strategy", "EPOCH", "--label_names", "a,b", "--data_seed", "7", "--data_seed", "none",
                   "--optim", R"({"name_": "sgd", "momentum": 0.9})", "--eval_on_start"});
  EXPECT_EQ(args, TrainingArguments({.max_steps = 1000,
                                     .learning_rate = 1e-3,
                                     .optim = {"sgd", {{"momentum", 0.9}}},
                                     .disable_tqdm = true,
                                     .eval_strategy = IntervalStrategy::Epoch,
                                     .eval_on_start = true,
                                     .label_names = {"a", "b"},
                                     .group_by_length = true}));
  EXPECT_EQ(parse_flags({"--max_steps", "-1"}, {.max_steps = 5}).max_steps, -1);
}

TEST(Flags, WinOverTheFileWhichWinsOverTheDefaults) {
  const TempFolder folder;
  const std::string path =
      folder.write("args.json", "\xEF\xBB\xBF{\r\n  // A comment\r\n  \"seed\": 1, \"learning_rate\": \"2e-5\"\r\n}");
  const TrainingArguments args = parse_flags({"--seed", "2", "--config", path}, {.max_steps = 9, .learning_rate = 1});
  EXPECT_EQ(args, TrainingArguments({.max_steps = 9, .learning_rate = 2e-5, .seed = 2}));
}

TEST(Flags, MistakesAreNamed) {
  const auto parse = [](const std::vector<std::string>& flags) {
    return [flags] { parse_flags(flags, {}, {.program_flags = {"--layers"}}); };
  };
  EXPECT_TRUE(fails<ArgumentError>(parse({"--warmup_step", "1"}), {"did you mean '--warmup_steps'"}));
  EXPECT_TRUE(fails<ArgumentError>(parse({"--layer", "1"}), {"did you mean '--layers'"}));
  EXPECT_TRUE(fails<ArgumentError>(parse({"--seed", "--max_steps", "1"}), {"--seed needs a value"}));
  EXPECT_TRUE(fails<ArgumentError>(parse({"text.txt"}), {"'text.txt' follows no flag"}));
  EXPECT_TRUE(fails<ArgumentError>(parse({"--weight_decay", "-1"}), {"weight_decay must be at least 0"}));
  const TempFolder folder;
  const std::string path = folder.write("args.json", "{\n\"seed\": 1,,\n}");
  EXPECT_TRUE(fails<ArgumentError>(parse({"--config", path}), {path, "line 2"}));
}

}  // namespace
}  // namespace stoker::test
