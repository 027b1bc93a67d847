#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <stoker/models/tokenizer.h>

#include "io/files/base64.h"
#include "io/tensorboard/protobuf.h"
#include "models/tokenizer/spiece.h"
#include "support/testing.h"

namespace stoker::test {
namespace {

using models::Tokenizer;
using models::tokenization::PieceType;

/// With the one rule that "B" becomes "b".
std::string one_rule_map() {
  std::vector<uint32_t> units(256);
  units['B'] = (1U << 10U) | 0x100U | 'B';
  units['B' ^ 1] = 1U << 31U;
  std::string bytes(bytes_of(uint32_t{1024}));
  bytes.append(reinterpret_cast<const char*>(units.data()), 1024);
  return bytes + std::string("b\0", 2);
}

std::string tiny_spiece(const std::string& character_map = one_rule_map()) {
  const std::string pieces = models::tokenization::write_spiece_model({{"<pad>", 0, PieceType::Control},
                                                                       {"</s>", 0, PieceType::Control},
                                                                       {"<unk>", 0, PieceType::Unknown},
                                                                       {"▁", -2.1F},
                                                                       {"a", -3},
                                                                       {"b", -3},
                                                                       {"▁a", -3},
                                                                       {"ab", -7},
                                                                       {".", -3.3F},
                                                                       {"...", -4.7F},
                                                                       {"<sep>", 0, PieceType::UserDefined}});
  return pieces + ProtoMessage().add_message(3, ProtoMessage().add_bytes(2, character_map)).bytes();
}

Tokenizer load_spiece(const std::string& bytes, const std::string& config = R"({"extra_ids": 2})") {
  const TempFolder folder;
  folder.write("spiece.model", bytes);
  folder.write("tokenizer_config.json", config);
  return Tokenizer::from_pretrained(folder.path());
}

TEST(T5Tokenizer, TakesTheLikeliestPiecesBeforeAndAfterSaving) {
  const TempFolder folder;
  const Tokenizer original = load_spiece(tiny_spiece());
  original.save_pretrained(folder.path());
  for (const Tokenizer& tokenizer : {original, Tokenizer::from_pretrained(folder.path())}) {
    const models::Encoding encoding = tokenizer.encode(" aBab\u3000\n中文a<extra_id_0>b<sep></s>");
    EXPECT_THAT(encoding.tokens,
                ElementsAre("▁a", "b", "a", "b", "▁", "<unk>", "a", "<extra_id_0>", "▁", "b", "<sep>", "</s>", "</s>"));
    EXPECT_EQ(tokenizer.decode(encoding.ids, {.skip_special_tokens = true}), "abab a b<sep>");
    EXPECT_THAT(tokenizer.encode_pair("a a a", "a", {.max_length = 5}).ids, ElementsAre(6, 6, 1, 6, 1));
    EXPECT_EQ(tokenizer.token_to_id("<extra_id_1>"), 11);
    EXPECT_EQ(tokenizer.vocab_size(), 13);
    EXPECT_EQ(tokenizer.special_ids().pad, 0);
    EXPECT_EQ(tokenizer.special_ids().eos, 1);
  }
}

TEST(T5Tokenizer, PutsTheLongestOfTiedPiecesLast) {
  const Tokenizer tokenizer = load_spiece(tiny_spiece());
  for (size_t length = 0; length < 20; ++length) {
    const std::vector<int64_t> ids = tokenizer.encode(fmt::format("a{}........", std::string(length, 'b'))).ids;
    EXPECT_THAT(std::vector(ids.end() - 5, ids.end()), ElementsAre(8, 8, 9, 9, 1));
  }
}

TEST(T5Tokenizer, LeavesOutIdsBeyondItsVocabulary) {
  EXPECT_EQ(load_spiece(tiny_spiece()).decode(at::tensor({13, 6, 32127, 5})), "ab");
}

TEST(T5Tokenizer, NamesTheFaultInADamagedSpieceModel) {
  const auto reports = [](const std::string& bytes, std::string_view fault) {
    return fails<IoError>([&] { load_spiece(bytes); }, {fault});
  };
  const std::string whole = tiny_spiece();
  for (size_t length = 0; length < 150; ++length) {
    EXPECT_TRUE(reports(whole.substr(0, length), "cut short")) << length;
  }
  EXPECT_TRUE(reports("<!DOCTYPE html>", "spiece.model"));
  EXPECT_TRUE(reports("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"));
  EXPECT_TRUE(reports(whole + ProtoMessage().add_message(2, ProtoMessage().add_integer(3, 2)).bytes(), "unigram"));
  EXPECT_TRUE(reports(tiny_spiece(one_rule_map().substr(0, 900)), "'precompiled_charsmap'"));
  std::string points_outside = one_rule_map();
  points_outside[4 + (4 * ('B' ^ 1))] = 9;
  EXPECT_TRUE(reports(tiny_spiece(points_outside), "is damaged"));
  EXPECT_TRUE(fails<IoError>([&] { load_spiece(whole, R"({"tokenizer_class": "AlbertTokenizer"})"); }, {"Albert"}));
}

TEST(T5Tokenizer, NamesTheFaultInADamagedDocument) {
  const TempFolder folder;
  load_spiece(tiny_spiece()).save_pretrained(folder.path());
  const auto sound = nlohmann::json::parse(read_bytes(folder / "tokenizer.json"));
  const auto reports = [&](const std::string& pointer, const nlohmann::json& value, std::string_view fault) {
    nlohmann::json file = sound;
    file[nlohmann::json::json_pointer(pointer)] = value;
    folder.write("tokenizer.json", file.dump());
    return fails<IoError>([&] { Tokenizer::from_pretrained(folder.path()); }, {fault});
  };
  EXPECT_TRUE(reports("/model/vocab/4", "a", "entry 4"));
  EXPECT_TRUE(reports("/model/vocab/4/0", "b", "SentencePiece refuses"));
  EXPECT_TRUE(reports("/model/vocab/1/0", "<end>", "'</s>'"));
  EXPECT_TRUE(reports("/model/unk_id", 13, "'unk_id'"));
  EXPECT_TRUE(reports("/normalizer/precompiled_charsmap", "a?", "not Base64"));
}

TEST(T5Tokenizer, Base64GoesThereAndBack) {
  for (const auto& [bytes, text] : {std::pair("", ""), {"\xFF", "/w=="}, {"ab", "YWI="}, {"abcd", "YWJjZA=="}}) {
    EXPECT_EQ(encode_base64(bytes), text);
    EXPECT_EQ(decode_base64(text, "it"), bytes);
  }
}

TEST(T5Tokenizer, FromTextsSpellsSingleWordsAndKeepsSymbolsWhole) {
  const std::vector<std::string> texts = {"cat", "cat", "cat", "K AE T", "AE T", "T AE K", "T ZH", {"\0é", 3}};
  const Tokenizer tokenizer = Tokenizer::from_texts(texts);
  EXPECT_THAT(tokenizer.encode("cat").tokens, ElementsAre("▁", "c", "a", "t", "</s>"));
  EXPECT_THAT(tokenizer.encode("AE T ZH x").tokens, ElementsAre("▁AE", "▁T", "▁", "Z", "H", "▁", "<unk>", "</s>"));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("Té AE\ttact").ids, {.skip_special_tokens = true}), "Té AE tact");

  const Tokenizer smaller = Tokenizer::from_texts(texts, {.vocab_size = tokenizer.vocab_size() - 1});
  EXPECT_THAT(smaller.encode("AE T").tokens, ElementsAre("▁", "A", "E", "▁T", "</s>"));
  EXPECT_TRUE(fails<DataError>([] { Tokenizer::from_texts(std::vector<std::string>{"caf\xE9"}); }, {"not UTF-8"}));
}

}  // namespace
}  // namespace stoker::test
