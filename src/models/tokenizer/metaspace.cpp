#include <stoker/core/error.h>

#include "models/tokenizer/stages.h"
#include "models/tokenizer/unicode.h"

namespace stoker::models::tokenization {
namespace {

/// Writes each space as a visible mark, which becomes the start of the next word.
struct Metaspace {
  std::string mark;
  bool marks_the_start;
  bool splits;

  explicit Metaspace(const Part& part)
      : mark(part.get<std::string>("replacement")),
        marks_the_start(part.flag("add_prefix_space", true) && part["prepend_scheme"] != "never"),
        splits(part.flag("split", true)) {
    part.allow_only({"replacement", "str_rep", "add_prefix_space", "prepend_scheme", "split"});
    if (marks_the_start) {
      part.require("prepend_scheme", "always");
    }
    if (std::string_view rest = mark; rest.empty() || take_character(rest) != mark) {
      throw ArgumentError(fmt::format("{} must be one character", part.describe("replacement")));
    }
  }

  void operator()(std::string_view text, const WordSink& sink) const {
    std::string marked(text);
    replace_each(marked, " ", mark);
    if (marks_the_start && !marked.empty() && !marked.starts_with(mark)) {
      marked.insert(0, mark);
    }
    for (std::string_view rest = marked; !rest.empty();) {
      const std::string_view word = splits ? rest.substr(0, rest.find(mark, 1)) : rest;
      sink(word);
      rest.remove_prefix(word.size());
    }
  }

  std::string operator()(const std::vector<std::string_view>& tokens) const {
    std::string text;
    for (size_t i = 0; i < tokens.size(); ++i) {
      std::string piece(tokens[i]);
      replace_each(piece, mark, i == 0 && marks_the_start ? "" : " ");
      text += piece;
    }
    return text;
  }
};

}  // namespace

void split_at_whitespace(std::string_view text, const WordSink& sink) {
  size_t word_start = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t start = text.size() - rest.size();
    if (is_whitespace(take_first(rest))) {
      sink(text.substr(word_start, start - word_start));
      word_start = text.size() - rest.size();
    }
  }
  sink(text.substr(word_start));
}

PreTokenizer make_whitespace_split(const Part& part) {
  part.allow_only({});
  return split_at_whitespace;
}

PreTokenizer make_metaspace_pre_tokenizer(const Part& part) {
  return Metaspace(part);
}

Decoder make_metaspace_decoder(const Part& part) {
  return Metaspace(part);
}

}  // namespace stoker::models::tokenization
