#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "models/tokenizer/text.h"

namespace stoker::models::tokenization {

/// An added token is matched whole in the text, before the text is split into words.
struct AddedToken {
  std::string content{};
  int64_t id = 0;
  bool special = false;
  /// The token is looked for after the normalizer has run.
  bool normalized = false;
  /// The token does not match inside a word.
  bool single_word = false;
  // These make the token take the whitespace on that side with it.
  bool lstrip = false;
  bool rstrip = false;

  /// Reads an object, or the content alone. The id is left for the vocabulary to give.
  static AddedToken from_json(const nlohmann::json& value, bool is_special);
  /// Leaves out the id.
  nlohmann::json to_json() const;
};

struct AddedTokenSinks {
  /// It gets each token with its text, which includes the whitespace that it takes.
  std::function<void(const AddedToken& token, const Text& text)> token{};
  /// It gets each stretch between them.
  std::function<void(const Text& text)> rest{};
  /// If this is set, it is asked whether a special token that was found there is to be taken for plain text.
  std::function<bool(Origin origin)> stays_text{};
};

/// Finds added tokens: the leftmost first, and of those the longest.
class TokenMatcher {
 public:
  void add(std::string_view pattern, const AddedToken& token);
  /// Calls the sinks in the order of the text.
  void split(const Text& whole, const AddedTokenSinks& sinks) const;

 private:
  struct Node {
    std::map<char, size_t> children;
    std::optional<size_t> token;
  };
  struct Match {
    const AddedToken* token = nullptr;
    size_t length = 0;
  };

  Match longest_prefix(std::string_view text) const;

  std::vector<Node> trie_ = std::vector<Node>(1);
  std::vector<AddedToken> tokens_;
};

}  // namespace stoker::models::tokenization
