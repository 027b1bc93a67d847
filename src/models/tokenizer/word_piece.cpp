#include <algorithm>

#include "core/messages/range.h"
#include "models/tokenizer/stages.h"
#include "models/tokenizer/unicode.h"

namespace stoker::models::tokenization {
namespace {

class WordPiece final : public TokenModel {
 public:
  explicit WordPiece(const Part& part)
      : TokenModel(Vocabulary(part.object("vocab"))),
        prefix_(part.find<std::string>("continuing_subword_prefix").value_or("##")),
        unknown_(vocabulary().at(part.find<std::string>("unk_token").value_or("[UNK]"), part.describe("unk_token"))),
        max_characters_(Range::at_least(0).check(part.describe("max_input_chars_per_word"),
                                                 part.find<int64_t>("max_input_chars_per_word").value_or(100))) {}

  void tokenize(std::string_view word, Subwords& tokens) const override {
    const auto characters = std::ranges::count_if(word, [](unsigned char byte) { return (byte & 0xC0U) != 0x80; });
    if (characters > max_characters_ || !add_pieces(word, tokens)) {
      tokens = {{unknown_, 0, word.size()}};
    }
  }

 private:
  /// Matches the longest piece first. Bytes are dropped one at a time, since part of a character matches no token.
  bool add_pieces(std::string_view word, Subwords& tokens) const {
    std::string piece;
    for (size_t done = 0; done < word.size(); done = tokens.back().end) {
      const std::string_view prefix = done > 0 ? prefix_ : std::string_view();
      piece.assign(prefix).append(word.substr(done, vocabulary().longest_token()));
      std::optional<int64_t> id = vocabulary().find(piece);
      while (!id && piece.size() > prefix.size() + 1) {
        piece.pop_back();
        id = vocabulary().find(piece);
      }
      if (!id) {
        return false;
      }
      tokens.push_back({*id, done, done + piece.size() - prefix.size()});
    }
    return true;
  }

  std::string prefix_;
  int64_t unknown_;
  int64_t max_characters_;
};

std::string cleaned_token(std::string token) {
  token = close_up_spaces(std::move(token));
  replace_each(token, " do not", " don't");
  return token;
}

}  // namespace

std::unique_ptr<TokenModel> make_word_piece(const Part& part) {
  part.allow_only({"vocab", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word"});
  return std::make_unique<WordPiece>(part);
}

std::string close_up_spaces(std::string text) {
  for (const std::string_view spaced : {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"}) {
    replace_each(text, spaced, spaced == " ' " ? "'" : spaced.substr(1));
  }
  return text;
}

Decoder make_word_piece_decoder(const Part& part) {
  part.allow_only({"prefix", "cleanup"});
  return
      [prefix = part.find<std::string>("prefix").value_or("##"), cleans = part.flag("cleanup", true)](Strings& tokens) {
        for (size_t i = 0; i < tokens.size(); ++i) {
          std::string& piece = tokens[i];
          if (i > 0 && piece.starts_with(prefix)) {
            piece.erase(0, prefix.size());
          } else if (i > 0) {
            piece.insert(piece.begin(), ' ');
          }
          if (cleans) {  // Each token is cleaned alone, as in `tokenizers`.
            piece = cleaned_token(std::move(piece));
          }
        }
      };
}

Decoder make_ctc_decoder(const Part& part) {
  part.allow_only({"pad_token", "word_delimiter_token", "cleanup"});
  return [blank = part.find<std::string>("pad_token").value_or("<pad>"),
          delimiter = part.find<std::string>("word_delimiter_token").value_or("|"),
          cleans = part.flag("cleanup", true)](Strings& tokens) {
    tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
    for (std::string& token : tokens) {
      replace_each(token, blank, "");
      if (cleans) {
        token = cleaned_token(std::move(token));
        replace_each(token, delimiter, " ");
      }
    }
    std::erase(tokens, "");
  };
}

}  // namespace stoker::models::tokenization
