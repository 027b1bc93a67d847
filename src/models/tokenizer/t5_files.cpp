#include "models/tokenizer/t5_files.h"

#include <algorithm>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "core/messages/text.h"
#include "io/files/base64.h"
#include "models/tokenizer/added_tokens.h"
#include "models/tokenizer/part.h"

namespace stoker::models::tokenization {
namespace {

using nlohmann::json;

std::string sentinel(int64_t number) {
  return fmt::format("<extra_id_{}>", number);
}

int64_t count_sentinels(const json& config) {
  const Part part(config, kConfigName);
  return Range::between(0, 100'000).check(part.describe("extra_ids"), part.find<int64_t>("extra_ids").value_or(100));
}

bool has_added_token(const Part& document, const std::string& content) {
  return std::ranges::any_of(document.list("added_tokens").get_ref<const json::array_t&>(),
                             [&](const json& token) { return Part(token, "added token")["content"] == content; });
}

/// Returns null if there is none.
json find_character_map(const json& normalizer) {
  if (normalizer.is_null()) {
    return nullptr;
  }
  const Part part(normalizer, "normalizer");
  for (const json& step : part["type"] == "Sequence" ? part.list("normalizers") : json::array({normalizer})) {
    const Part fields(step, "normalizer");
    if (fields["type"] == "Precompiled" && !fields.find<std::string>("precompiled_charsmap").value_or("").empty()) {
      return step;
    }
  }
  return nullptr;
}

/// Ends each text with `end`.
json ending_template(const std::string& end, const Part& model) {
  const auto& pieces = model.list("vocab").get_ref<const json::array_t&>();
  const auto found = std::ranges::find_if(
      pieces, [&](const json& piece) { return piece.is_array() && !piece.empty() && piece[0] == end; });
  if (found == pieces.end()) {
    throw ArgumentError(fmt::format("T5 ends each text with '{}', which is not in the vocabulary", shorten(end)));
  }
  const auto slot = [](const char* kind, const std::string& id) { return json{{kind, {{"id", id}, {"type_id", 0}}}}; };
  const json ending = slot("SpecialToken", end);
  const json token = {{"id", end}, {"ids", json::array({found - pieces.begin()})}, {"tokens", json::array({end})}};
  return {{"type", "TemplateProcessing"},
          {"single", json::array({slot("Sequence", "A"), ending})},
          {"pair", json::array({slot("Sequence", "A"), ending, slot("Sequence", "B"), ending})},
          {"special_tokens", {{end, token}}}};
}

}  // namespace

json t5_document(const SpieceModel& model, const json& config) {
  json document = {{"version", "1.0"}, {"added_tokens", json::array()}, {"model", {{"type", "Unigram"}}}};
  json& vocab = document["model"]["vocab"];
  for (const Piece& piece : model.pieces) {
    if (piece.type == PieceType::Unknown) {
      document["model"]["unk_id"] = vocab.size();
    } else if (piece.type == PieceType::Control || piece.type == PieceType::UserDefined) {
      document["added_tokens"].push_back(
          AddedToken{.content = piece.text, .special = piece.type == PieceType::Control}.to_json());
    }
    vocab.push_back(json::array({piece.text, piece.score}));
  }
  for (int64_t number = count_sentinels(config) - 1; number >= 0; --number) {
    if (!has_added_token(Part(document, kDocumentName), sentinel(number))) {
      vocab.push_back(json::array({sentinel(number), 0.0}));
    }
  }
  document["normalizer"] = {{"type", "Precompiled"}, {"precompiled_charsmap", encode_base64(model.character_map)}};
  return document;
}

bool has_t5_sentinels(const TokenizerFiles& files) {
  const Part document(files.document, kDocumentName);
  return Part(document["model"], "model")["type"] == "Unigram" && has_added_token(document, sentinel(0));
}

void impose_t5_stages(TokenizerFiles& files) {
  const Part document(files.document, kDocumentName);
  const Part model(document["model"], "model of a T5Tokenizer");
  model.require("type", "Unigram");
  files.config.emplace("eos_token", "</s>");
  files.config.emplace("unk_token", "<unk>");
  files.config.emplace("pad_token", "<pad>");
  for (int64_t number = 0, count = count_sentinels(files.config); number < count; ++number) {
    if (!has_added_token(document, sentinel(number))) {
      files.document["added_tokens"].push_back(AddedToken{.content = sentinel(number), .special = true}.to_json());
    }
  }
  const json metaspace = {
      {"type", "Metaspace"}, {"replacement", kWordMark}, {"prepend_scheme", "always"}, {"split", true}};
  files.document["normalizer"] = find_character_map(document["normalizer"]);
  files.document["pre_tokenizer"] = {{"type", "Sequence"},
                                     {"pretokenizers", json::array({{{"type", "WhitespaceSplit"}}, metaspace})}};
  files.document["model"]["byte_fallback"] = false;
  files.document["post_processor"] =
      ending_template(AddedToken::from_json(files.config["eos_token"], /*is_special=*/true).content, model);
  files.document["decoder"] = metaspace;
}

}  // namespace stoker::models::tokenization
