#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <sentencepiece_processor.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "core/messages/text.h"
#include "models/tokenizer/spiece.h"
#include "models/tokenizer/stages.h"

namespace stoker::models::tokenization {
namespace {

/// Reads a list of `[text, score]`.
std::vector<Piece> read_scored_pieces(const Part& part) {
  std::vector<Piece> pieces;
  for (const nlohmann::json& entry : part.list("vocab")) {
    if (!entry.is_array() || entry.size() != 2 || !entry[0].is_string() || !entry[1].is_number() ||
        std::abs(entry[1].get<double>()) > std::numeric_limits<float>::max()) {
      throw ArgumentError(fmt::format("entry {} of {} must be a token and its score, but is {}", pieces.size(),
                                      part.describe("vocab"), shorten(dump_json(entry))));
    }
    pieces.push_back({.text = entry[0].get<std::string>(), .score = entry[1].get<float>()});
  }
  if (pieces.empty()) {
    throw ArgumentError("the model's 'vocab' has no tokens");
  }
  return pieces;
}

Vocabulary number_pieces(const std::vector<Piece>& pieces) {
  Vocabulary vocabulary;
  for (const Piece& piece : pieces) {
    vocabulary.add(piece.text, vocabulary.end_id());
  }
  return vocabulary;
}

/// Finds the likeliest pieces of a word with Google's SentencePiece.
class Unigram final : public TokenModel {
 public:
  Unigram(std::vector<Piece> pieces, std::optional<int64_t> unknown, bool falls_back_on_bytes)
      : TokenModel(number_pieces(pieces)), unknown_(unknown), falls_back_on_bytes_(falls_back_on_bytes) {
    // The library never finds its unknown piece in a text, whereas `tokenizers` does, so it gets one of its own.
    pieces.push_back({.text = "<no such piece>", .type = PieceType::Unknown});
    if (const auto status = processor_.LoadFromSerializedProto(write_spiece_model(pieces)); !status.ok()) {
      throw ArgumentError(fmt::format("SentencePiece refuses the model's 'vocab': {}", shorten(status.message())));
    }
  }

  void tokenize(std::string_view word, Subwords& tokens) const override {
    Strings pieces;
    if (const auto status = processor_.Encode(word, &pieces); !status.ok()) {
      throw DataError(fmt::format("SentencePiece cannot split '{}': {}", shorten(word), shorten(status.message())));
    }
    settle_ties(pieces);
    size_t end = 0;
    for (const std::string& piece : pieces) {
      const size_t begin = std::exchange(end, std::min(end + piece.size(), word.size()));
      const std::optional<int64_t> known = vocabulary().find(piece);
      if (!known && falls_back_on_bytes_ && add_bytes(word, begin, end, tokens)) {
        continue;
      }
      const std::optional<int64_t> id = known ? known : unknown_;
      if (!id) {
        throw DataError(fmt::format("'{}' is not in the vocabulary, which has no unknown token", shorten(piece)));
      }
      if (id == unknown_ && !tokens.empty() && tokens.back().id == id) {  // A run of unknowns becomes one token.
        tokens.back().end = end;
      } else {
        tokens.push_back({*id, begin, end});
      }
    }
  }

 private:
  /// Pieces that spell the same in any order, such as "." and "...", tie. The library leaves their order to its
  /// rounding errors, and `tokenizers` puts the longest last.
  static void settle_ties(Strings& pieces) {
    const auto order_matters = [](const std::string& left, const std::string& right) {
      return left.front() != right.front() || left + right != right + left;
    };
    for (auto begin = pieces.begin(); begin != pieces.end();) {
      const auto last = std::adjacent_find(begin, pieces.end(), order_matters);
      const auto end = last == pieces.end() ? last : last + 1;
      std::ranges::sort(begin, end, {}, [](const std::string& piece) { return piece.size(); });
      begin = end;
    }
  }

  sentencepiece::SentencePieceProcessor processor_;
  std::optional<int64_t> unknown_;
  bool falls_back_on_bytes_;
};

}  // namespace

std::unique_ptr<TokenModel> make_unigram(const Part& part) {
  part.allow_only({"vocab", "unk_id", "byte_fallback"});
  std::vector<Piece> pieces = read_scored_pieces(part);
  const std::optional<int64_t> unknown = part.find<int64_t>("unk_id");
  Range::between(0, static_cast<double>(pieces.size() - 1)).check(part.describe("unk_id"), unknown.value_or(0));
  return std::make_unique<Unigram>(std::move(pieces), unknown, part.flag("byte_fallback", false));
}

}  // namespace stoker::models::tokenization
