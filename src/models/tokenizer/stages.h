#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/tokenizer/part.h"
#include "models/tokenizer/text.h"
#include "models/tokenizer/vocabulary.h"

// These are the stages that tokenizer.json describes. Each is called from many threads at once, with valid UTF-8. A new
// kind is a maker, and a row in the table of normalizers.cpp, pre_tokenizers.cpp, decoders.cpp or pipeline.cpp.

namespace stoker::models::tokenization {

using Normalizer = std::function<TextBuffer(const Text& text)>;
using WordSink = std::function<void(const Text& word)>;
/// Cuts text into the words that the model splits further. Some may be empty.
using PreTokenizer = std::function<void(const Text& text, const WordSink& sink)>;
using Strings = std::vector<std::string>;
/// Changes the tokens into pieces of text, which the last decoder's caller joins.
using Decoder = std::function<void(Strings& tokens)>;

/// Holds a token, and the bytes of its word that it stands for.
struct Subword {
  int64_t id = 0;
  size_t begin = 0;
  size_t end = 0;
};
using Subwords = std::vector<Subword>;

class TokenModel {
 public:
  explicit TokenModel(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}
  virtual ~TokenModel() = default;

  /// Fills `tokens`, which is empty.
  virtual void tokenize(std::string_view word, Subwords& tokens) const = 0;
  const Vocabulary& vocabulary() const { return vocabulary_; }

 protected:
  /// Adds a token such as <0x0A> for each of the word's bytes from `begin` to `end`. It returns false, and adds none,
  /// if the vocabulary lacks one.
  bool add_bytes(std::string_view word, size_t begin, size_t end, Subwords& tokens) const;

 private:
  Vocabulary vocabulary_;
};

// These take a stage's JSON, which may be null. The normalizer is then empty, which saves a copy of the text.
Normalizer make_normalizer(const nlohmann::json& object);
PreTokenizer make_pre_tokenizer(const nlohmann::json& object);
Decoder make_decoder(const nlohmann::json& object);

/// Returns the steps of a "Sequence", which has them under `key`. With those of inner ones, there may be 16.
const nlohmann::json& sequence_steps(const Part& sequence, std::string_view key);
/// Reads an option that must be one character.
std::string read_character(const Part& part, std::string_view key);
// These two keep a file's replacements from filling the memory.
std::string read_insertion(const Part& part, std::string_view key);
void check_growth(std::string_view stage, size_t bytes_before, size_t bytes_after);

Normalizer make_bert_normalizer(const Part& part);

std::unique_ptr<TokenModel> make_word_level(const Part& part);
std::unique_ptr<TokenModel> make_word_piece(const Part& part);
Decoder make_word_piece_decoder(const Part& part);
Decoder make_ctc_decoder(const Part& part);
/// Takes away the space before full stops, commas and English contractions.
std::string close_up_spaces(std::string text);

/// A merge is saved as ["a", "b"], or in older files as "a b".
std::pair<std::string, std::string> read_merge(const nlohmann::json& merge);
std::unique_ptr<TokenModel> make_bpe(const Part& part);
Normalizer make_byte_level_normalizer(const Part& part);
PreTokenizer make_byte_level_pre_tokenizer(const Part& part);
Decoder make_byte_level_decoder(const Part& part);

std::unique_ptr<TokenModel> make_unigram(const Part& part);
Normalizer make_precompiled_normalizer(const Part& part);
PreTokenizer make_metaspace_pre_tokenizer(const Part& part);
Decoder make_metaspace_decoder(const Part& part);

PreTokenizer make_script_pre_tokenizer(const Part& part);
void split_at_whitespace(const Text& text, const WordSink& sink);

}  // namespace stoker::models::tokenization
