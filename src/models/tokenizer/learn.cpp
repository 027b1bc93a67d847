#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "models/tokenizer/stages.h"
#include "models/tokenizer/t5_files.h"
#include "models/tokenizer/unicode.h"

namespace stoker::models::tokenization {
namespace {

/// Rarer words are spelt out, which also gives a model practice for the words that it has never seen.
constexpr int64_t kLeastTextsForAWord = 3;

/// Counts how many different texts each word is in. A list of single words, even with repeats, therefore has no common
/// word.
std::map<std::string_view, int64_t> count_texts_by_word(std::span<const std::string> texts) {
  std::vector<std::string_view> distinct(texts.begin(), texts.end());
  std::ranges::sort(distinct);
  distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
  std::map<std::string_view, int64_t> counts;
  for (const std::string_view text : distinct) {
    std::set<std::string_view> words;
    split_at_whitespace({text}, [&](const Text& word) { words.insert(word.bytes); });
    words.erase("");
    for (const std::string_view word : words) {
      ++counts[word];
    }
  }
  return counts;
}

}  // namespace

TokenizerFiles learn_t5_files(std::span<const std::string> texts, int64_t vocab_size) {
  constexpr std::string_view kNull("\0", 1);  // No piece may hold one.
  std::set<std::string_view> characters = {kWordMark};
  std::vector<std::pair<std::string_view, int64_t>> common;
  for (const auto& [word, count] : count_texts_by_word(texts)) {
    for (std::string_view rest = word; !rest.empty();) {
      characters.insert(take_character(rest));
    }
    if (count >= kLeastTextsForAWord && word.find(kNull) == std::string_view::npos) {
      common.emplace_back(word, count);
    }
  }
  characters.erase(kNull);
  std::ranges::stable_sort(common, std::greater(), [](const auto& entry) { return entry.second; });

  SpieceModel model{.pieces = {{.text = "<pad>", .type = PieceType::Control},
                               {.text = "</s>", .type = PieceType::Control},
                               {.text = "<unk>", .type = PieceType::Unknown}}};
  // With equal scores, the fewest pieces win.
  for (const std::string_view character : characters) {
    model.pieces.push_back({.text = std::string(character), .score = -1});
  }
  for (const auto& [word, count] : common) {
    if (std::ssize(model.pieces) < vocab_size) {
      model.pieces.push_back({.text = fmt::format("{}{}", kWordMark, word), .score = -1});
    }
  }
  const nlohmann::json config = {{"tokenizer_class", kT5Class}, {"extra_ids", 0}};
  return {.document = t5_document(model, config), .config = config};
}

}  // namespace stoker::models::tokenization
