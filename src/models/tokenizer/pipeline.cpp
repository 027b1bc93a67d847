#include "models/tokenizer/pipeline.h"

#include <algorithm>

#include "models/tokenizer/unicode.h"

namespace stoker::models::tokenization {
namespace {

std::unique_ptr<TokenModel> make_token_model(const nlohmann::json& object) {
  return make_part<std::unique_ptr<TokenModel>>(
      object, "model",
      {{"BPE", make_bpe}, {"Unigram", make_unigram}, {"WordLevel", make_word_level}, {"WordPiece", make_word_piece}});
}

bool has_byte_level_without_space(const nlohmann::json& stage) {
  if (stage.is_null()) {
    return false;
  }
  const Part part(stage, "pre-tokenizer");
  return (part["type"] == "ByteLevel" && !part.flag("add_prefix_space", true)) ||
         std::ranges::any_of(part.list("pretokenizers").get_ref<const nlohmann::json::array_t&>(),
                             has_byte_level_without_space);
}

}  // namespace

Pipeline::Pipeline(const Part& document, const std::vector<AddedToken>& added)
    : model_(make_token_model(document["model"])),
      normalizer_(make_normalizer(document["normalizer"])),
      pre_tokenizer_(make_pre_tokenizer(document["pre_tokenizer"])),
      decoder_(make_decoder(document["decoder"])),
      needs_prefix_space_(has_byte_level_without_space(document["pre_tokenizer"])),
      vocabulary_(model_->vocabulary()) {
  add_tokens(added);
  post_processor_ = make_post_processor(document["post_processor"], vocabulary_);
}

void Pipeline::add_tokens(const std::vector<AddedToken>& added) {
  for (AddedToken token : added) {
    if (!token.content.empty()) {
      // This follows `tokenizers`, which numbers new tokens in their order whatever the file says.
      token.id = vocabulary_.find(token.content).value_or(vocabulary_.end_id());
      vocabulary_.add(token.content, token.id);
      added_tokens_[token.id] = token;
    }
  }
  // Where two tokens are the same once normalized, a special one wins.
  for (const bool special : {true, false}) {
    for (const auto& [id, token] : added_tokens_) {
      if (token.special == special && token.normalized) {
        in_normalized_text_.add(normalizer_ ? normalizer_({token.content}).view().bytes : token.content, token);
      } else if (token.special == special) {
        in_raw_text_.add(token.content, token);
      }
    }
  }
}

void Pipeline::split_added_tokens(const Text& text, const AddedTokenSinks& sinks) const {
  const auto split_normalized = [&](const Text& raw) {
    in_normalized_text_.split(normalizer_ ? normalizer_(raw).view() : raw, sinks);
  };
  in_raw_text_.split(text, {.token = sinks.token, .rest = split_normalized, .stays_text = sinks.stays_text});
}

bool Pipeline::spells_special_token(int64_t id, std::string_view text) const {
  const auto found = added_tokens_.find(id);
  return found != added_tokens_.end() && found->second.special && found->second.content == text;
}

void Pipeline::spell_out(const Text& text, int64_t word, const std::function<void(const Token&)>& take) const {
  std::string_view rest = text.bytes;
  take_first(rest);
  for (const Text& part : {text.between(0, text.bytes.size() - rest.size()), text.at(rest)}) {
    Subwords subwords;
    if (!part.bytes.empty()) {
      model_->tokenize(part.bytes, subwords);
    }
    for (const Subword& subword : subwords) {
      take({subword.id, part.between(subword.begin, subword.end).origin(), word});
    }
  }
}

void Pipeline::for_each_token(const Text& text, const StaysText& stays_text,
                              const std::function<void(const Token&)>& take) const {
  int64_t words = 0;
  Subwords subwords;
  const WordSink add_word = [&](const Text& word) {
    if (word.bytes.empty()) {
      return;
    }
    subwords.clear();
    model_->tokenize(word.bytes, subwords);
    for (const Subword& subword : subwords) {
      const Text own = word.between(subword.begin, subword.end);
      // A Unigram model has the special tokens among its pieces, so one that is to stay text is spelt out.
      if (stays_text && spells_special_token(subword.id, own.bytes) && stays_text(own.origin())) {
        spell_out(own, words, take);
      } else {
        take({subword.id, own.origin(), words});
      }
    }
    ++words;
  };
  split_added_tokens(
      text, {.token = [&](const AddedToken& token, const Text& own) { take({token.id, own.origin(), words++}); },
             .rest = [&](const Text& rest) { pre_tokenizer_(rest, add_word); },
             .stays_text = stays_text});
}

Tokens Pipeline::tokenize(const Text& text, const StaysText& stays_text) const {
  Tokens tokens;
  for_each_token(text, stays_text, [&](const Token& token) { tokens.push_back(token); });
  return tokens;
}

void Pipeline::tokenize_in_chunks(std::string_view text,
                                  const std::function<void(std::span<const int64_t>)>& take) const {
  constexpr size_t kChunk = 4096;
  Ids ids;
  for_each_token({.bytes = text, .starts_input = true}, {}, [&](const Token& token) {
    ids.push_back(token.id);
    if (ids.size() == kChunk) {
      take(ids);
      ids.clear();
    }
  });
  if (!ids.empty()) {
    take(ids);
  }
}

}  // namespace stoker::models::tokenization
