#include "models/tokenizer/vocabulary_files.h"

#include <algorithm>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "models/tokenizer/added_tokens.h"
#include "models/tokenizer/files.h"
#include "models/tokenizer/part.h"

namespace stoker::models::tokenization {
namespace {

using nlohmann::json;

std::string token_in_role(const json& config, const char* role, const char* usual) {
  const json& token = Part(config, kConfigName)[role];
  return token.is_null() ? usual : AddedToken::from_json(token, /*is_special=*/true).content;
}

/// Returns a post-processor that puts `cls` before a text and `sep` after it.
json enclosing(const char* type, const json& vocabulary, const std::string& cls, const std::string& sep) {
  json processor = {{"type", type}};
  for (const auto& [key, token] : {std::pair("cls", cls), std::pair("sep", sep)}) {
    if (!vocabulary.contains(token)) {
      throw ArgumentError(fmt::format("the vocabulary lacks the token '{}'", shorten(token)));
    }
    processor[key] = json::array({token, vocabulary[token]});
  }
  return processor;
}

}  // namespace

json word_piece_document(std::string_view vocabulary, const json& config) {
  json ids = json::object();
  for (size_t id = 0; !vocabulary.empty(); ++id) {
    const std::string_view line = vocabulary.substr(0, vocabulary.find('\n'));
    ids[std::string(without_space(line, take_last))] = id;
    vocabulary.remove_prefix(std::min(line.size() + 1, vocabulary.size()));
  }
  return {{"normalizer",
           {{"type", "BertNormalizer"},
            {"clean_text", true},
            {"handle_chinese_chars", true},
            {"strip_accents", nullptr},
            {"lowercase", true}}},
          {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
          {"post_processor", enclosing("BertProcessing", ids, token_in_role(config, "cls_token", "[CLS]"),
                                       token_in_role(config, "sep_token", "[SEP]"))},
          {"decoder", {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}}},
          {"model",
           {{"type", "WordPiece"},
            {"unk_token", token_in_role(config, "unk_token", "[UNK]")},
            {"continuing_subword_prefix", "##"},
            {"max_input_chars_per_word", 100},
            {"vocab", std::move(ids)}}}};
}

json byte_level_document(json vocabulary, std::string_view merges, const json& config) {
  const std::string name = Part(config, kConfigName).find<std::string>("tokenizer_class").value_or("");
  json bytes = {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", true}, {"use_regex", true}};
  json document = {{"pre_tokenizer", bytes}, {"decoder", bytes}};
  if (name.starts_with("Qwen2")) {
    bytes["use_regex"] = false;
    const json words = {
        {"type", "Split"}, {"pattern", {{"Regex", kQwenPattern}}}, {"behavior", "Isolated"}, {"invert", false}};
    document["normalizer"] = {{"type", "NFC"}};
    document["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", json::array({words, bytes})}};
  } else if (name.empty() ? vocabulary.contains("<s>") && vocabulary.contains("<mask>")
                          : name.starts_with("Roberta") || name.starts_with("Bart")) {
    document["post_processor"] = enclosing("RobertaProcessing", vocabulary, token_in_role(config, "cls_token", "<s>"),
                                           token_in_role(config, "sep_token", "</s>"));
    document["post_processor"].update({{"trim_offsets", true}, {"add_prefix_space", false}});
  }
  std::vector<std::string> lines = split(merges, "\n");
  std::erase_if(lines, [](const std::string& line) { return line.starts_with("#version"); });
  document["model"] = {{"type", "BPE"}, {"vocab", std::move(vocabulary)}, {"merges", std::move(lines)}};
  return document;
}

}  // namespace stoker::models::tokenization
