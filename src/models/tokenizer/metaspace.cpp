#include "models/tokenizer/regex.h"
#include "models/tokenizer/stages.h"

namespace stoker::models::tokenization {
namespace {

/// Writes each space as a visible mark, which becomes the start of the next word.
struct Metaspace {
  /// Says which texts get a mark in front. With `First`, one that follows an added token gets none.
  enum class Prepend : uint8_t { Always, First, Never };

  std::string mark;
  Prepend prepend = Prepend::Always;
  bool splits;
  Finder find_spaces = find_literal(" ");

  explicit Metaspace(const Part& part) : mark(read_character(part, "replacement")), splits(part.flag("split", true)) {
    part.allow_only({"replacement", "str_rep", "add_prefix_space", "prepend_scheme", "split"});
    if (!part.flag("add_prefix_space", true)) {
      prepend = Prepend::Never;
    } else if (!part["prepend_scheme"].is_null()) {
      prepend = static_cast<Prepend>(
          read_choice(part["prepend_scheme"], part.describe("prepend_scheme"), {"always", "first", "never"}));
    }
  }

  void operator()(const Text& text, const WordSink& sink) const {
    TextBuffer marked = replace_matches(text, find_spaces, mark);
    const bool prepends = prepend == Prepend::Always || (prepend == Prepend::First && text.starts_input);
    if (prepends && !marked.view().bytes.starts_with(mark)) {
      marked = with_prefix(mark, marked.view());
    }
    for (std::string_view rest = marked.view().bytes; !rest.empty();) {
      const std::string_view word = splits ? rest.substr(0, rest.find(mark, 1)) : rest;
      sink(marked.view().at(word));
      rest.remove_prefix(word.size());
    }
  }

  void operator()(Strings& tokens) const {
    for (size_t i = 0; i < tokens.size(); ++i) {
      replace_each(tokens[i], mark, i == 0 && prepend != Prepend::Never ? "" : " ");
    }
  }
};

}  // namespace

PreTokenizer make_metaspace_pre_tokenizer(const Part& part) {
  return Metaspace(part);
}

Decoder make_metaspace_decoder(const Part& part) {
  return Metaspace(part);
}

}  // namespace stoker::models::tokenization
