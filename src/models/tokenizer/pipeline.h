#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/tokenizer/added_tokens.h"
#include "models/tokenizer/post_processor.h"
#include "models/tokenizer/stages.h"

namespace stoker::models::tokenization {

struct Token {
  int64_t id = 0;
  Origin origin{};
  /// Counts the pre-tokenizer's words and the added tokens.
  int64_t word = 0;
};
using Tokens = std::vector<Token>;
using StaysText = std::function<bool(Origin origin)>;

/// Chains the stages of one tokenizer.json.
class Pipeline {
 public:
  /// `added` takes the place of the document's "added_tokens". Where a token comes twice, the later options hold.
  Pipeline(const Part& document, const std::vector<AddedToken>& added);

  /// Runs every stage before the post-processor. `stays_text` is that of `AddedTokenSinks`.
  Tokens tokenize(const Text& text, const StaysText& stays_text = {}) const;
  /// Produces the same ids, a few thousand at a time.
  void tokenize_in_chunks(std::string_view text, const std::function<void(std::span<const int64_t>)>& take) const;
  /// Runs only the stages that find added tokens. The rest comes normalized.
  void split_added_tokens(const Text& text, const AddedTokenSinks& sinks) const;
  /// Returns whether a word gets other tokens at the start of a text, for lack of the space before it.
  bool needs_prefix_space() const { return needs_prefix_space_; }
  const PostProcessor& post_processor() const { return post_processor_; }
  const Decoder& decoder() const { return decoder_; }

  /// Includes the added tokens.
  const Vocabulary& vocabulary() const { return vocabulary_; }
  const std::map<int64_t, AddedToken>& added_tokens() const { return added_tokens_; }

 private:
  bool spells_special_token(int64_t id, std::string_view text) const;
  /// Tokenizes the first character apart from the rest.
  void spell_out(const Text& text, int64_t word, const std::function<void(const Token&)>& take) const;
  void add_tokens(const std::vector<AddedToken>& added);
  void for_each_token(const Text& text, const StaysText& stays_text,
                      const std::function<void(const Token&)>& take) const;

  std::unique_ptr<TokenModel> model_;
  Normalizer normalizer_;  // It is empty if there is none, which saves a copy of the text.
  PreTokenizer pre_tokenizer_;
  Decoder decoder_;
  bool needs_prefix_space_;
  PostProcessor post_processor_;
  Vocabulary vocabulary_;
  std::map<int64_t, AddedToken> added_tokens_;
  TokenMatcher in_raw_text_;
  TokenMatcher in_normalized_text_;
};

}  // namespace stoker::models::tokenization
