#include "models/tokenizer/added_tokens.h"

#include <algorithm>

#include "models/tokenizer/part.h"
#include "models/tokenizer/unicode.h"

namespace stoker::models::tokenization {
namespace {

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(take_last(before))) ||
         (!after.empty() && is_word_character(take_first(after)));
}

}  // namespace

AddedToken AddedToken::from_json(const nlohmann::json& value, bool is_special) {
  if (value.is_string()) {
    return {.content = value.get<std::string>(), .special = is_special, .normalized = !is_special};
  }
  const Part part(value, "added token");
  part.allow_only({"__type", "id", "content", "special", "normalized", "single_word", "lstrip", "rstrip"});
  const bool special = is_special || part.flag("special", false);
  return {.content = part.get<std::string>("content"),
          .special = special,
          .normalized = part.flag("normalized", !special),
          .single_word = part.flag("single_word", false),
          .lstrip = part.flag("lstrip", false),
          .rstrip = part.flag("rstrip", false)};
}

nlohmann::json AddedToken::to_json() const {
  return {{"content", content},         {"special", special}, {"normalized", normalized},
          {"single_word", single_word}, {"lstrip", lstrip},   {"rstrip", rstrip}};
}

void TokenMatcher::add(std::string_view pattern, const AddedToken& token) {
  size_t node = 0;
  for (const char byte : pattern) {
    node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
    trie_.resize(std::max(trie_.size(), node + 1));
  }
  if (!trie_[node].token) {
    trie_[node].token = tokens_.size();
    tokens_.push_back(token);
  }
}

TokenMatcher::Match TokenMatcher::longest_prefix(std::string_view text) const {
  Match match;
  const Node* node = &trie_.front();
  for (size_t i = 0; i < text.size(); ++i) {
    const auto child = node->children.find(text[i]);
    if (child == node->children.end()) {
      break;
    }
    node = &trie_[child->second];
    if (node->token) {
      match = {.token = &tokens_[*node->token], .length = i + 1};
    }
  }
  return match;
}

void TokenMatcher::split(const Text& whole, const AddedTokenSinks& sinks) const {
  const std::string_view text = whole.bytes;
  size_t done = 0;
  for (size_t position = 0; position < text.size();) {
    const size_t start = position;
    const auto [token, length] = longest_prefix(text.substr(start));
    position += std::max<size_t>(length, 1);
    if (token == nullptr || (token->single_word && touches_word(text.substr(0, start), text.substr(position))) ||
        (token->special && sinks.stays_text && sinks.stays_text(whole.between(start, position).origin()))) {
      continue;
    }
    // A token that starts with white space may lie in what the one before took.
    std::string_view before = text.substr(done, std::max(start, done) - done);
    before = token->lstrip ? without_space(before, take_last) : before;
    if (!before.empty()) {
      sinks.rest(whole.at(before));
    }
    const size_t begin = std::min(done + before.size(), start);
    done = token->rstrip ? text.size() - without_space(text.substr(std::max(position, done)), take_first).size()
                         : position;
    sinks.token(*token, whole.between(begin, done));
  }
  if (done < text.size()) {
    sinks.rest(whole.between(done, text.size()));
  }
}

}  // namespace stoker::models::tokenization
