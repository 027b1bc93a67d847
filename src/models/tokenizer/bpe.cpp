#include <algorithm>
#include <queue>
#include <tuple>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "models/tokenizer/stages.h"
#include "models/tokenizer/unicode.h"

namespace stoker::models::tokenization {
namespace {

class Bpe final : public TokenModel {
 public:
  explicit Bpe(const Part& part)
      : TokenModel(Vocabulary(part.object("vocab"))),
        prefix_(part.find<std::string>("continuing_subword_prefix").value_or("")),
        suffix_(part.find<std::string>("end_of_word_suffix").value_or("")),
        falls_back_on_bytes_(part.flag("byte_fallback", false)),
        fuses_unknown_(part.flag("fuse_unk", false)),
        keeps_known_words_(part.flag("ignore_merges", false)) {
    if (const auto token = part.find<std::string>("unk_token")) {
      unknown_ = vocabulary().at(*token, part.describe("unk_token"));
    }
    const auto id = [&](std::string_view token) { return vocabulary().at(token, "one of 'merges'"); };
    size_t rank = 0;
    for (const nlohmann::json& merge : part.list("merges")) {
      if (!merge.is_string() || !merge.get_ref<const std::string&>().starts_with("#version")) {
        const auto [left, right] = read_merge(merge);
        const int64_t left_id = id(left);
        const int64_t right_id = id(right);
        merges_[pair_key(left_id, right_id)] = {.rank = rank++,
                                                .id = id(left + right.substr(std::min(prefix_.size(), right.size())))};
      }
    }
  }

  void tokenize(std::string_view word, Subwords& tokens) const override {
    if (const auto whole = keeps_known_words_ ? vocabulary().find(word) : std::nullopt) {
      tokens.push_back({*whole, 0, word.size()});
      return;
    }
    add_characters(word, tokens);
    std::vector<Symbol> symbols;
    symbols.reserve(tokens.size());
    for (const Subword& token : tokens) {
      symbols.push_back({.id = token.id, .previous = symbols.size() - 1, .next = symbols.size() + 1});
    }
    merge_all(symbols);
    size_t kept = 0;
    for (size_t i = 0; i < symbols.size(); i = symbols[i].next) {
      tokens[kept++] = {symbols[i].id, tokens[i].begin, tokens[symbols[i].next - 1].end};
    }
    tokens.resize(kept);
  }

 private:
  struct Merge {
    size_t rank;
    int64_t id;
  };
  /// Symbols form a linked list, which ends at any position outside the word. One that was merged away has no `next`.
  struct Symbol {
    int64_t id;
    size_t previous;
    size_t next;
  };

  static int64_t pair_key(int64_t left, int64_t right) { return (left * (INT32_MAX + int64_t{1})) + right; }

  /// With no unknown token, `tokenizers` leaves out a character that the vocabulary lacks.
  void add_characters(std::string_view word, Subwords& tokens) const {
    std::string piece;
    bool follows_unknown = false;
    for (std::string_view rest = word; !rest.empty();) {
      const size_t begin = word.size() - rest.size();
      piece.assign(prefix_, 0, begin > 0 ? prefix_.size() : 0).append(take_character(rest));
      const size_t end = word.size() - rest.size();
      const std::optional<int64_t> id = vocabulary().find(rest.empty() ? piece.append(suffix_) : piece);
      const bool is_known = id || (falls_back_on_bytes_ && add_bytes(word, begin, end, tokens));
      if (id) {
        tokens.push_back({*id, begin, end});
      } else if (!is_known && unknown_ && fuses_unknown_ && follows_unknown) {
        tokens.back().end = end;
      } else if (!is_known && unknown_) {
        tokens.push_back({*unknown_, begin, end});
      }
      follows_unknown = !is_known;
    }
  }

  const Merge* merge_at(const std::vector<Symbol>& symbols, size_t left) const {
    if (left >= symbols.size() || symbols[left].next >= symbols.size()) {
      return nullptr;
    }
    const auto found = merges_.find(pair_key(symbols[left].id, symbols[symbols[left].next].id));
    return found == merges_.end() ? nullptr : &found->second;
  }

  /// Merges the lowest rank first, and of those the leftmost. The heap keeps a very long word from taking quadratic
  /// time.
  void merge_all(std::vector<Symbol>& symbols) const {
    using Candidate = std::tuple<size_t, size_t, int64_t>;  // It holds the rank, the position and the merged id.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto offer = [&](size_t position) {
      if (const Merge* merge = merge_at(symbols, position)) {
        candidates.emplace(merge->rank, position, merge->id);
      }
    };
    for (size_t i = 0; i < symbols.size(); ++i) {
      offer(i);
    }
    while (!candidates.empty()) {
      const auto [rank, position, id] = candidates.top();
      candidates.pop();
      const Merge* merge = merge_at(symbols, position);
      if (merge == nullptr || merge->id != id) {
        continue;  // One of the pair has been merged since.
      }
      Symbol& left = symbols[position];
      left.id = id;
      left.next = std::exchange(symbols[left.next].next, SIZE_MAX);
      if (left.next < symbols.size()) {
        symbols[left.next].previous = position;
      }
      offer(left.previous);
      offer(position);
    }
  }

  std::unordered_map<int64_t, Merge> merges_;
  std::optional<int64_t> unknown_;
  std::string prefix_;
  std::string suffix_;
  bool falls_back_on_bytes_;
  bool fuses_unknown_;
  bool keeps_known_words_;
};

}  // namespace

std::pair<std::string, std::string> read_merge(const nlohmann::json& merge) {
  if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
    return {merge[0].get<std::string>(), merge[1].get<std::string>()};
  }
  const std::string line = merge.is_string() ? merge.get<std::string>() : "";
  if (std::ranges::count(line, ' ') != 1) {
    throw ArgumentError(fmt::format("each of 'merges' must be two tokens, but one is {}", shorten(dump_json(merge))));
  }
  const size_t space = line.find(' ');
  return {line.substr(0, space), line.substr(space + 1)};
}

std::unique_ptr<TokenModel> make_bpe(const Part& part) {
  part.allow_only({"vocab", "merges", "unk_token", "fuse_unk", "ignore_merges", "dropout", "byte_fallback",
                   "continuing_subword_prefix", "end_of_word_suffix"});
  part.require("dropout", 0);
  if (part.flag("byte_fallback", false)) {
    part.require("continuing_subword_prefix", "");
    part.require("end_of_word_suffix", "");
  }
  return std::make_unique<Bpe>(part);
}

}  // namespace stoker::models::tokenization
