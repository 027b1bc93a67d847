#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "models/tokenizer/pipeline.h"

// A template mixes its own special tokens with users' text, which may spell them too. So before the template runs, a
// guard character is put in front of each one in users' text, and afterwards the guards say which are to stay text.

namespace stoker::models {

/// With no `pipeline`, it guards no token.
std::string with_guards(std::string_view text, const tokenization::Pipeline* pipeline);

struct GuardedText {
  /// Takes the guards out of what a template made.
  explicit GuardedText(std::string_view rendered);

  tokenization::Tokens tokenize(const tokenization::Pipeline& pipeline) const;
  /// Returns whether `source` spells each special token that has a guard.
  bool guards_only_tokens_in(std::string_view source, const tokenization::Pipeline& pipeline) const;

  std::string text;
  std::vector<size_t> guards;
};

}  // namespace stoker::models
