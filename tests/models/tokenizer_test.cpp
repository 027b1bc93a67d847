#include <future>

#include <nlohmann/json.hpp>

#include <stoker/models/tokenizer.h>

#include "support/testing.h"

namespace stoker::test {
namespace {

using models::Tokenizer;
using nlohmann::json;
using Tokens = std::vector<std::string>;

json numbered(const Tokens& tokens) {
  json ids = json::object();
  for (const std::string& token : tokens) {
    const size_t id = ids.size();
    ids[token] = id;
  }
  return ids;
}

/// In the older form, with no type on the model.
json word_piece_file() {
  json file = json::parse(R"({
    "version": "1.0",
    "normalizer": {"type": "BertNormalizer", "strip_accents": null, "lowercase": true},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "model": {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100},
    "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
    "post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "[CLS]", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}},
                 {"SpecialToken": {"id": "[SEP]", "type_id": 0}}],
      "pair": [{"SpecialToken": {"id": "[CLS]", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}},
               {"SpecialToken": {"id": "[SEP]", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}},
               {"SpecialToken": {"id": "[SEP]", "type_id": 1}}],
      "special_tokens": {"[CLS]": {"ids": [2]}, "[SEP]": {"ids": [3]}}}})");
  file["model"]["vocab"] =
      numbered({"[UNK]", "[PAD]", "[CLS]", "[SEP]", "a", "b", "c", "cafe", "##s", "##a", ",", "中"});
  return file;
}

/// Ġ stands for a space, Ã© for the two bytes of é, and âĤ¬ for the three of €.
json bpe_file() {
  json file = json::parse(R"({
    "added_tokens": [{"id": 15, "content": "<|endoftext|>", "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "model": {"dropout": null, "end_of_word_suffix": "", "merges": ["a a", "a b", "Ġ ab", "Ã ©", "' s"]},
    "post_processor": {"type": "ByteLevel"},
    "decoder": {"type": "ByteLevel"}})");
  file["model"]["vocab"] = numbered({"a", "b", "Ġ", "aa", "ab", "Ġab", "Ã", "©", "Ã©", "'", "s", "'s", "â", "Ĥ", "¬"});
  return file;
}

json with_value(json file, const std::string& pointer, const json& value) {
  file[json::json_pointer(pointer)] = value;
  return file;
}

Tokenizer load_tokenizer(const json& file, const std::string& config = "{}") {
  const TempFolder folder;
  folder.write("tokenizer.json", file.dump());
  folder.write("tokenizer_config.json", config);
  return Tokenizer::from_pretrained(folder.path());
}

Tokens tokens_of(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, {.add_special_tokens = false}).tokens;
}

TEST(Tokenizer, WordPieceNormalizesAndTakesTheLongestPieces) {
  const Tokenizer tokenizer = load_tokenizer(word_piece_file());
  const models::Encoding encoding = tokenizer.encode("CAF\u00C9S,\u00A0a\u200Ba中 ax");
  EXPECT_THAT(encoding.tokens, ElementsAre("[CLS]", "cafe", "##s", ",", "a", "##a", "中", "[UNK]", "[SEP]"));
  EXPECT_THAT(encoding.ids, ElementsAre(2, 7, 8, 10, 4, 9, 11, 0, 3));
  EXPECT_EQ(tokenizer.decode(encoding.ids), "[CLS] cafes, aa 中 [UNK] [SEP]");
  EXPECT_EQ(tokenizer.decode(at::tensor({2, 7, 8, 3}), {.skip_special_tokens = true}), "cafes");
  EXPECT_THAT(tokenizer.encode("").ids, ElementsAre(2, 3));
  EXPECT_EQ(tokens_of(tokenizer, std::string(100, 'a')).size(), 100);
  EXPECT_THAT(tokens_of(tokenizer, std::string(101, 'a')), ElementsAre("[UNK]"));
}

TEST(Tokenizer, ClassesCharactersByTheUnicodeOfTokenizers) {
  const Tokenizer tokenizer = load_tokenizer(word_piece_file());
  EXPECT_THAT(tokens_of(tokenizer, "a\u2E42b"), ElementsAre("a", "[UNK]", "b"));
  EXPECT_THAT(tokens_of(tokenizer, "a\u2E43b"), ElementsAre("[UNK]")) << "punctuation only since Unicode 9";
  EXPECT_THAT(tokens_of(tokenizer, "a\u1DF5"), ElementsAre("a"));
  EXPECT_THAT(tokens_of(tokenizer, "a\u1DF6"), ElementsAre("[UNK]")) << "a mark only since Unicode 10";
}

TEST(Tokenizer, BpeMergesByRankWithMergesInEitherForm) {
  const json pairs = json::parse(R"([["a", "a"], ["a", "b"], ["Ġ", "ab"], ["Ã", "©"], ["'", "s"]])");
  for (const json& file : {bpe_file(), with_value(bpe_file(), "/model/merges", pairs)}) {
    const Tokenizer tokenizer = load_tokenizer(file);
    const std::string text = "aab  ab's<|endoftext|>aaaé";
    EXPECT_THAT(tokens_of(tokenizer, text), ElementsAre("aa", "b", "Ġ", "Ġab", "'s", "<|endoftext|>", "aa", "a", "Ã©"));
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(text).ids), text);
  }
}

TEST(Tokenizer, GivesALongTextTheSameIdsInChunks) {
  for (const json& file : {bpe_file(), word_piece_file()}) {
    const Tokenizer tokenizer = load_tokenizer(file);
    const std::string sentence = " aab  ab's cafe\u0301s";
    const std::vector<int64_t> once = tokenizer.encode(sentence, {.add_special_tokens = false}).ids;
    std::string text;
    std::vector<int64_t> expected;
    for (int i = 0; i < 10'000; ++i) {
      text += sentence;
      expected.insert(expected.end(), once.begin(), once.end());
    }
    std::vector<int64_t> ids;
    tokenizer.encode_in_chunks(text, [&](std::span<const int64_t> chunk) {
      EXPECT_LT(chunk.size(), 5000U);
      ids.insert(ids.end(), chunk.begin(), chunk.end());
    });
    EXPECT_TRUE(ids == expected);
  }
}

TEST(Tokenizer, DecodesPartOfACharacterAsOneReplacement) {
  const Tokenizer tokenizer = load_tokenizer(bpe_file());
  EXPECT_EQ(tokenizer.decode(at::tensor({12, 13, 14, 12, 13, 0, 7, 7})), "€\uFFFDa\uFFFD\uFFFD");
}

TEST(Tokenizer, TruncatesTheLongerTextOfAPairFirst) {
  const Tokenizer tokenizer = load_tokenizer(word_piece_file(), R"({"model_max_length": 4})");
  const models::Encoding pair = tokenizer.encode_pair("a b c a b", "c c", {.max_length = 8});
  EXPECT_THAT(pair.ids, ElementsAre(2, 4, 5, 6, 3, 6, 6, 3));
  EXPECT_THAT(pair.type_ids, ElementsAre(0, 0, 0, 0, 0, 1, 1, 1));
  EXPECT_THAT(tokenizer.encode_pair("a b", "c c", {.max_length = 6}).ids, ElementsAre(2, 4, 3, 6, 6, 3));
  EXPECT_THAT(tokenizer.encode("a b c").ids, ElementsAre(2, 4, 5, 6, 3));
  EXPECT_THAT(tokenizer.encode("a b c", {.truncation = true}).ids, ElementsAre(2, 4, 5, 3));
  EXPECT_TRUE(
      fails<ArgumentError>([&] { tokenizer.encode("a", {.max_length = 1}); }, {"max_length", "2 special", "is 1"}));
}

TEST(Tokenizer, TakesOnlyTheSidesFromTheFilesPaddingAndTruncation) {
  json file = word_piece_file();
  file["truncation"] = {{"max_length", 3}, {"strategy", "LongestFirst"}, {"stride", 0}, {"direction", "Left"}};
  file["padding"] = {{"strategy", {{"Fixed", 9}}}, {"direction", "Left"}};
  const Tokenizer tokenizer = load_tokenizer(file, R"({"model_max_length": 1000000000000000019884624838656})");
  EXPECT_EQ(tokenizer.model_max_length(), std::nullopt);
  EXPECT_THAT(tokenizer.encode("a b c", {.truncation = true}).ids, ElementsAre(2, 4, 5, 6, 3));
  EXPECT_THAT(tokenizer.encode("a b c", {.max_length = 4}).ids, ElementsAre(2, 5, 6, 3));
  EXPECT_EQ(tokenizer.pad_options().padding_side, PaddingSide::Left);
}

TEST(Tokenizer, SamplesBatchWithThePaddingCollator) {
  const auto batch_of = [](const Tokenizer& tokenizer) {
    Rng rng(0);
    return pad_collator(tokenizer.pad_options())(
        {tokenizer.encode("").to_sample(), tokenizer.encode_pair("a", "b").to_sample()}, rng);
  };
  const Batch batch = batch_of(load_tokenizer(word_piece_file()));
  EXPECT_THAT(to_vector(batch["input_ids"].flatten()), ElementsAre(2, 3, 1, 1, 1, 2, 4, 3, 5, 3));
  EXPECT_THAT(to_vector(batch["attention_mask"].flatten()), ElementsAre(1, 1, 0, 0, 0, 1, 1, 1, 1, 1));
  EXPECT_THAT(to_vector(batch["token_type_ids"].flatten()), ElementsAre(0, 0, 0, 0, 0, 0, 0, 0, 1, 1));
  EXPECT_THAT(to_vector(batch_of(load_tokenizer(bpe_file()))["input_ids"].flatten()), ElementsAre(15, 15, 0, 1));
}

TEST(Tokenizer, AddedTokensFollowTheirOptions) {
  const json added = json::parse(R"([{"content": "<m>", "lstrip": true}, {"content": "<m>s", "rstrip": true},
                                     {"content": "bb", "single_word": true}])");
  const Tokenizer tokenizer = load_tokenizer(with_value(bpe_file(), "/added_tokens", added));
  EXPECT_THAT(tokens_of(tokenizer, "a  <m> a<m>s  a"), ElementsAre("a", "<m>", "Ġ", "a", "<m>s", "a"));
  EXPECT_THAT(tokens_of(tokenizer, "bb bba"), ElementsAre("bb", "Ġ", "b", "b", "a"));
  EXPECT_EQ(tokenizer.token_to_id("bb"), 17);
  EXPECT_EQ(tokenizer.token_to_id("bbb"), std::nullopt);
  EXPECT_EQ(tokenizer.id_to_token(15), "<m>");
  EXPECT_EQ(tokenizer.vocab_size(), 18);
}

TEST(Tokenizer, ReadsTheOlderFilesAndSavesWhatTheySaid) {
  const TempFolder folder;
  folder.write("tokenizer.json", "\xEF\xBB\xBF" + word_piece_file().dump(2) + "\r\n");
  folder.write("tokenizer_config.json", R"({"do_lower_case": false, "max_len": 7, "name_or_path": "/home/someone"})");
  folder.write("special_tokens_map.json", R"({"eos_token": {"content": "<e>", "lstrip": false}, "pad_token": "c"})");
  folder.write("added_tokens.json", R"({"new": 12})");
  const Tokenizer original = Tokenizer::from_pretrained(folder.path());
  original.save_pretrained(folder / "saved");
  folder.write("saved/special_tokens_map.json", R"({"pad_token": "left over"})");
  for (const Tokenizer& tokenizer : {original, Tokenizer::from_pretrained(folder / "saved")}) {
    EXPECT_THAT(tokenizer.encode("A a<e>new[SEP]").ids, ElementsAre(2, 0, 4, 13, 12, 3, 3));
    EXPECT_EQ(tokenizer.special_ids().eos, 13);
    EXPECT_EQ(tokenizer.special_ids().pad, 6);
    EXPECT_EQ(tokenizer.special_ids().cls, 2);
    EXPECT_EQ(tokenizer.special_ids().mask, std::nullopt);
    EXPECT_EQ(tokenizer.model_max_length(), 7);
  }
  EXPECT_THAT(read_bytes(folder / "saved/tokenizer_config.json"), Not(HasSubstr("someone")));
}

TEST(Tokenizer, LoadsByNameFromASource) {
  struct OneModel : ModelSource {
    TempFolder folder;
    std::optional<std::filesystem::path> find(const std::string& model, const std::string& file) override {
      return model == "org/tiny" && file == "tokenizer.json" ? std::optional(folder / file) : std::nullopt;
    }
  };
  const auto source = std::make_shared<OneModel>();
  const std::string path = source->folder.write("tokenizer.json", bpe_file().dump());
  EXPECT_EQ(Tokenizer::from_pretrained("org/tiny", {.source = source}).special_ids().eos, 15);
  EXPECT_TRUE(fails<IoError>([&] { Tokenizer::from_pretrained("org/other", {.source = source}); },
                             {"org/other", "no tokenizer.json"}));
  EXPECT_TRUE(fails<IoError>([] { Tokenizer::from_pretrained("org/tiny"); }, {"org/tiny", "no such folder"}));
  EXPECT_TRUE(fails<IoError>([&] { Tokenizer::from_pretrained(path); }, {"give the folder"}));
}

TEST(Tokenizer, GivesWordsAndOffsetsInBytes) {
  using models::Offsets;
  const Tokenizer tokenizer = load_tokenizer(word_piece_file());
  const models::Encoding encoding = tokenizer.encode(" CAF\u00C9S, a");
  EXPECT_THAT(encoding.word_ids, ElementsAre(-1, 0, 0, 1, 2, -1));
  EXPECT_THAT(encoding.offsets,
              ElementsAre(Offsets{}, Offsets{1, 6}, Offsets{6, 7}, Offsets{7, 8}, Offsets{9, 10}, Offsets{}));
  const models::Encoding words = tokenizer.encode_words(Tokens{"cafes,", "", "b"});
  EXPECT_TRUE(words.to_tagged_sample(std::vector<int64_t>{7, 8, 9})["labels"].equal(
      torch::tensor({-100, 7, -100, -100, 9, -100})));
  EXPECT_TRUE(fails<DataError>([&] { words.to_tagged_sample(std::vector<int64_t>{7}); }, {"1 labels", "3 words"}));
}

TEST(Tokenizer, CanTakeSpecialTokensForText) {
  const Tokenizer tokenizer = load_tokenizer(word_piece_file());
  EXPECT_THAT(tokens_of(tokenizer, "[SEP]"), ElementsAre("[SEP]"));
  EXPECT_THAT(tokenizer.encode("[SEP]", {.split_special_tokens = true}).tokens,
              ElementsAre("[CLS]", "[UNK]", "[UNK]", "[UNK]", "[SEP]"));
}

TEST(Tokenizer, ReadsAVocabularyFileHoweverItWasSaved) {
  for (const char* bytes : {"[UNK]\n[CLS]\n[SEP]\nab\n##c\n", "\xEF\xBB\xBF[UNK]\r\n[CLS]\r\n[SEP] \r\nab\r\n##c"}) {
    const TempFolder folder;
    folder.write("vocab.txt", bytes);
    EXPECT_THAT(Tokenizer::from_pretrained(folder.path()).encode("ABC x").ids, ElementsAre(1, 3, 4, 0, 2));
  }
}

TEST(Tokenizer, StopsANormalizerThatWouldFillTheMemory) {
  const json step = {{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", std::string(100, 'a')}};
  const Tokenizer tokenizer = load_tokenizer(
      with_value(bpe_file(), "/normalizer", {{"type", "Sequence"}, {"normalizers", std::vector(16, step)}}));
  EXPECT_TRUE(fails<DataError>([&] { tokenizer.encode("a"); }, {"100 times as long"}));
}

TEST(Tokenizer, RefusesByNameWhatItDoesNotSupport) {
  const auto refuses = [](const std::string& pointer, const json& value, std::string_view name) {
    return fails<IoError>([&] { load_tokenizer(with_value(bpe_file(), pointer, value)); }, {name, "not supported"});
  };
  EXPECT_TRUE(refuses("/model/type", "Novel", "model 'Novel'"));
  EXPECT_TRUE(refuses("/normalizer/type", "Novel", "normalizer 'Novel'"));
  EXPECT_TRUE(refuses("/pre_tokenizer/type", "Novel", "pre-tokenizer 'Novel'"));
  EXPECT_TRUE(refuses("/post_processor/type", "Novel", "post-processor 'Novel'"));
  EXPECT_TRUE(refuses("/decoder/type", "Novel", "decoder 'Novel'"));
  EXPECT_TRUE(refuses("/model/dropout", 0.1, "'dropout' of the model BPE"));
  EXPECT_TRUE(refuses("/pre_tokenizer/novel", 1, "'novel' of the pre-tokenizer ByteLevel"));
  EXPECT_TRUE(refuses("/version", "2.0", "version"));
  for (const auto& [config, name] : {std::pair(R"({"tokenizer_class": "RoFormerTokenizer"})", "RoFormerTokenizer"),
                                     std::pair(R"({"auto_map": {"AutoTokenizer": ["a.B", null]}})", "auto_map"),
                                     std::pair(R"({"split_special_tokens": true})", "split_special_tokens")}) {
    const std::string text = config;
    EXPECT_TRUE(fails<IoError>([&] { load_tokenizer(bpe_file(), text); }, {name, "not supported"}));
  }
}

TEST(Tokenizer, NamesTheFaultInADamagedFile) {
  const auto reports = [](const json& file, const std::string& pointer, const json& value, std::string_view fault) {
    return fails<IoError>([&] { load_tokenizer(with_value(file, pointer, value)); }, {fault});
  };
  EXPECT_TRUE(reports(bpe_file(), "/model", nullptr, "the model must be a JSON object"));
  EXPECT_TRUE(reports(bpe_file(), "/model/vocab/a", -1, "the id of the token 'a'"));
  EXPECT_TRUE(reports(bpe_file(), "/model/vocab/a", 1, "'a' and 'b' both have the id 1"));
  EXPECT_TRUE(reports(bpe_file(), "/model/merges/0", "b b", "the token 'bb'"));
  EXPECT_TRUE(reports(bpe_file(), "/model/merges/0", "a a a", "two tokens"));
  EXPECT_TRUE(reports(word_piece_file(), "/model/unk_token", "<unk>", "the token '<unk>'"));
  EXPECT_TRUE(reports(word_piece_file(), "/post_processor/special_tokens/[CLS]/ids/0", 99, "the id 99"));
  EXPECT_TRUE(reports(word_piece_file(), "/post_processor/single/1/Sequence/id", "B", "only the sequence A"));
  EXPECT_TRUE(fails<IoError>([] { load_tokenizer(bpe_file(), "{"); }, {"tokenizer_config.json", "invalid JSON"}));
}

TEST(Tokenizer, RefusesBadTextAndIds) {
  const Tokenizer tokenizer = load_tokenizer(bpe_file());
  EXPECT_TRUE(fails<DataError>([&] { tokenizer.encode("caf\xE9"); }, {"not UTF-8", "byte 3"}));
  EXPECT_TRUE(fails<DataError>([&] { tokenizer.encode_pair("a", "\xED\xA0\x80"); }, {"not UTF-8"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { tokenizer.decode(at::tensor({-100})); }, {"-100", "0 to 15"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { tokenizer.decode(at::zeros({2})); }, {"float32[2]"}));
}

TEST(Tokenizer, TakesVeryLongWords) {
  EXPECT_EQ(load_tokenizer(bpe_file()).encode(std::string(20'000, 'a')).ids, std::vector<int64_t>(10'000, 3));
  std::string marks = "a";
  for (int i = 0; i < 5000; ++i) {
    marks += "\u0301\u0323";
  }
  EXPECT_THAT(tokens_of(load_tokenizer(word_piece_file()), marks), ElementsAre("a"));
}

TEST(Tokenizer, ThreadsShareOne) {
  const Tokenizer tokenizer = load_tokenizer(bpe_file());
  std::vector<std::future<void>> threads;
  for (const size_t length : {10, 20, 30, 40}) {
    threads.push_back(std::async(std::launch::async, [&tokenizer, length] {
      for (int i = 0; i < 50; ++i) {
        EXPECT_EQ(tokenizer.encode(std::string(2 * length, 'a')).ids, std::vector<int64_t>(length, 3));
      }
    }));
  }
  for (std::future<void>& thread : threads) {
    thread.get();
  }
}

TEST(Tokenizer, LimitsTheStepsOfItsPreTokenizerHoweverTheyAreNested) {
  const auto sequence = [](const json& step, size_t count) {
    return json{{"type", "Sequence"}, {"pretokenizers", std::vector(count, step)}};
  };
  const auto load = [](const json& steps) {
    return load_tokenizer(with_value(word_piece_file(), "/pre_tokenizer", steps));
  };
  const json split = {{"type", "WhitespaceSplit"}};
  EXPECT_THAT(load(sequence(split, 16)).encode("a b").tokens, ElementsAre("[CLS]", "a", "b", "[SEP]"));
  EXPECT_TRUE(fails<IoError>([&] { load(sequence(split, 17)); }, {"17 steps", "limit is 16"}));
  EXPECT_TRUE(fails<IoError>([&] { load(sequence(sequence(split, 4), 4)); }, {"20 steps"}));
}

}  // namespace
}  // namespace stoker::test
