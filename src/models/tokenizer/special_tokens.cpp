#include "models/tokenizer/special_tokens.h"

#include <algorithm>
#include <array>
#include <set>

#include "models/tokenizer/part.h"

namespace stoker::models::tokenization {
namespace {

using nlohmann::json;

/// These are in the order in which `transformers` adds those that are new.
constexpr auto kRoles =
    std::to_array<std::pair<const char*, std::optional<int64_t> SpecialIds::*>>({{"bos_token", &SpecialIds::bos},
                                                                                 {"eos_token", &SpecialIds::eos},
                                                                                 {"unk_token", &SpecialIds::unk},
                                                                                 {"sep_token", &SpecialIds::sep},
                                                                                 {"pad_token", &SpecialIds::pad},
                                                                                 {"cls_token", &SpecialIds::cls},
                                                                                 {"mask_token", &SpecialIds::mask}});

/// Returns the special tokens that Python's class for this kind of tokenizer has by default.
json usual_special_tokens(const Part& document) {
  const auto is = [&](const char* part, const char* type) {
    return document[part].is_object() && Part(document[part], part)["type"] == type;
  };
  if (is("model", "WordPiece")) {
    return {{"unk_token", "[UNK]"},
            {"sep_token", "[SEP]"},
            {"pad_token", "[PAD]"},
            {"cls_token", "[CLS]"},
            {"mask_token", "[MASK]"}};
  }
  if (is("post_processor", "RobertaProcessing") || is("model", "Unigram")) {
    return {{"bos_token", "<s>"},   {"eos_token", "</s>"}, {"unk_token", "<unk>"},  {"sep_token", "</s>"},
            {"pad_token", "<pad>"}, {"cls_token", "<s>"},  {"mask_token", "<mask>"}};
  }
  if (is("pre_tokenizer", "Metaspace")) {
    return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  }
  return {{"bos_token", "<|endoftext|>"}, {"eos_token", "<|endoftext|>"}, {"unk_token", "<|endoftext|>"}};
}

}  // namespace

void name_usual_special_tokens(TokenizerFiles& files) {
  const Part document(files.document, kDocumentName);
  const json& vocabulary = files.document["model"]["vocab"];
  const json usual = usual_special_tokens(document);
  for (const auto& item : usual.items()) {
    const auto is_it = [&](const json& added) { return Part(added, "added token")["content"] == item.value(); };
    const json& added = document.list("added_tokens");
    if (vocabulary.contains(item.value().get<std::string>()) ||
        std::ranges::any_of(added.get_ref<const json::array_t&>(), is_it)) {
      files.config.emplace(item.key(), item.value());
    }
  }
}

std::vector<AddedToken> read_added_tokens(const TokenizerFiles& files) {
  const Part document(files.document, kDocumentName);
  const Part config(files.config, kConfigName);
  std::vector<AddedToken> tokens;
  for (const json& token : document.list("added_tokens")) {
    tokens.push_back(AddedToken::from_json(token, /*is_special=*/false));
  }
  std::map<int64_t, AddedToken> by_id;
  for (const auto& item : config.object("added_tokens_decoder").items()) {
    by_id[read_json_as<int64_t>(item.key(), "the id of an added token")] =
        AddedToken::from_json(item.value(), /*is_special=*/false);
  }
  for (const auto& [id, token] : by_id) {
    tokens.push_back(token);
  }

  std::set<std::string> known;
  for (const AddedToken& token : tokens) {
    known.insert(token.content);
  }
  const auto add_special = [&](const json& value) {
    if (value.is_string() || value.is_object()) {
      const AddedToken token = AddedToken::from_json(value, /*is_special=*/true);
      if (known.insert(token.content).second) {
        tokens.push_back(token);
      }
    }
  };
  for (const auto& role : kRoles) {
    add_special(config[role.first]);
  }
  for (const auto& item : files.config.items()) {
    if (item.key().ends_with("_token")) {  // One example is "image_token".
      add_special(item.value());
    }
  }
  for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
    std::for_each(config[key].begin(), config[key].end(), add_special);
  }
  return tokens;
}

SpecialIds find_special_ids(const TokenizerFiles& files, const Vocabulary& vocabulary) {
  const Part config(files.config, kConfigName);
  SpecialIds ids;
  for (const auto& [key, field] : kRoles) {
    const json& token = config[key];
    if (!token.is_null()) {
      ids.*field = vocabulary.find(token.is_object() ? AddedToken::from_json(token, /*is_special=*/true).content
                                                     : config.get<std::string>(key));
    }
  }
  return ids;
}

}  // namespace stoker::models::tokenization
