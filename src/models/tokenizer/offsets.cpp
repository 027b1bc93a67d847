#include "models/tokenizer/offsets.h"

namespace stoker::models::tokenization {
namespace {

/// Counts the spaces at one end of a token. Byte-level tokens write a space as U+0120.
size_t count_spaces(std::string_view token, char32_t (*take)(std::string_view&)) {
  size_t count = 0;
  for (; !token.empty(); ++count) {
    if (const char32_t character = take(token); character != U'\u0120' && !is_whitespace(character)) {
      break;
    }
  }
  return count;
}

}  // namespace

void trim_offsets(Tokens& tokens, std::string_view input, const Pipeline& pipeline, bool has_added_space) {
  const PostProcessor& processor = pipeline.post_processor();
  if (!processor.trims_offsets) {
    return;
  }
  for (Token& token : tokens) {
    std::string_view source = input.substr(token.origin.begin, token.origin.end - token.origin.begin);
    const std::string_view spelling =
        pipeline.added_tokens().contains(token.id) ? source : *pipeline.vocabulary().token(token.id);
    size_t leading = count_spaces(spelling, take_first);
    const bool is_first = &token == &tokens.front() || token.origin.begin == 0;
    if (is_first && leading == 1 && (processor.expects_prefix_space || has_added_space)) {
      leading = 0;
    }
    for (; leading > 0 && !source.empty(); --leading) {
      take_first(source);
    }
    for (size_t trailing = count_spaces(spelling, take_last); trailing > 0 && !source.empty(); --trailing) {
      take_last(source);
    }
    token.origin.begin = static_cast<uint32_t>(source.data() - input.data());
    token.origin.end = token.origin.begin + static_cast<uint32_t>(source.size());
  }
}

}  // namespace stoker::models::tokenization
