#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include "models/tokenizer/text.h"

namespace stoker::models::tokenization {

class Part;

using MatchSink = std::function<void(size_t begin, size_t end)>;
/// Reports the matches in a text from left to right. They do not overlap, but may be empty.
using Finder = std::function<void(std::string_view text, const MatchSink& sink)>;

/// Takes a pattern as `tokenizers` writes it, for Oniguruma, and runs it on PCRE2. Threads may share the result.
Finder find_regex(std::string_view pattern);
Finder find_literal(std::string_view literal);
/// Reads the option "pattern", which is `{"String": ...}` or `{"Regex": ...}`.
Finder read_pattern(const Part& part);

/// Each replacement counts as a part of its match's last character.
TextBuffer replace_matches(const Text& text, const Finder& find, std::string_view replacement);

}  // namespace stoker::models::tokenization
