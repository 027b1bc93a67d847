#include <utility>

#include "models/tokenizer/letters.h"
#include "models/tokenizer/stages.h"

namespace stoker::models::tokenization {
namespace {

bool is_dirt(char32_t character) {
  const bool is_layout = character == '\t' || character == '\n' || character == '\r';
  return character == U'\uFFFD' || (!is_layout && is_control(character));
}

struct BertNormalizer {
  bool cleans;
  bool isolates_chinese;
  bool strips_accents;
  bool lowers;

  void change(Letters& letters) const {
    for (const auto& [code, origin] : std::exchange(letters, {})) {
      if (isolates_chinese && is_chinese(code)) {
        letters.insert(letters.end(), {{U' ', origin}, {code, origin}, {U' ', origin}});
      } else if (!cleans || !is_dirt(code)) {
        letters.push_back({cleans && is_whitespace(code) ? U' ' : code, origin});
      }
    }
    if (strips_accents) {
      decompose_letters(letters, /*for_compatibility=*/false);
      std::erase_if(letters, [](const Letter& letter) { return is_nonspacing_mark(letter.code); });
    }
    if (lowers) {
      lower_letters(letters);
    }
  }

  TextBuffer operator()(const Text& text) const {
    return change_letters(text, [this](Letters& letters) { change(letters); });
  }
};

}  // namespace

Normalizer make_bert_normalizer(const Part& part) {
  part.allow_only({"clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
  const bool lowers = part.flag("lowercase", true);
  return BertNormalizer{.cleans = part.flag("clean_text", true),
                        .isolates_chinese = part.flag("handle_chinese_chars", true),
                        .strips_accents = part.flag("strip_accents", lowers),
                        .lowers = lowers};
}

}  // namespace stoker::models::tokenization
