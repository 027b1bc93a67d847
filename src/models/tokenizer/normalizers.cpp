#include <algorithm>

#include <stoker/core/error.h>

#include "models/tokenizer/letters.h"
#include "models/tokenizer/regex.h"
#include "models/tokenizer/stages.h"

namespace stoker::models::tokenization {
namespace {

/// Returns the maker of a normalizer that has no options.
auto on_letters(std::function<void(Letters&)> change) {
  return [change = std::move(change)](const Part& part) -> Normalizer {
    part.allow_only({});
    return [change](const Text& text) { return change_letters(text, change); };
  };
}

auto normal_form(bool for_compatibility, bool composes) {
  return on_letters([=](Letters& letters) {
    decompose_letters(letters, for_compatibility);
    if (composes) {
      compose_letters(letters);
    }
  });
}

void strip_marks(Letters& letters) {
  std::erase_if(letters, [](const Letter& letter) { return is_mark(letter.code); });
}

/// Applies SentencePiece's rules for machine translation.
void clean_for_translation(Letters& letters) {
  constexpr std::u32string_view kSpaces = U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF\uFFFD";
  for (Letter& letter : letters) {
    letter.code = kSpaces.find(letter.code) != std::u32string_view::npos ? U' ' : letter.code;
  }
  std::erase_if(letters, [](const Letter& letter) {
    return (letter.code > 0 && letter.code < 0x20) || letter.code == 0x7F || letter.code == 0x8F || letter.code == 0x9F;
  });
}

Normalizer make_strip_normalizer(const Part& part) {
  part.allow_only({"strip_left", "strip_right"});
  return [left = part.flag("strip_left", true), right = part.flag("strip_right", true)](const Text& text) {
    const std::string_view rest = left ? without_space(text.bytes, take_first) : text.bytes;
    return with_prefix("", text.at(right ? without_space(rest, take_last) : rest));
  };
}

Normalizer make_prepend_normalizer(const Part& part) {
  part.allow_only({"prepend"});
  return [prefix = read_insertion(part, "prepend")](const Text& text) { return with_prefix(prefix, text); };
}

Normalizer make_replace_normalizer(const Part& part) {
  part.allow_only({"pattern", "content"});
  return [find = read_pattern(part), content = read_insertion(part, "content")](const Text& text) {
    return replace_matches(text, find, content);
  };
}

Normalizer make_normalizer_sequence(const Part& part) {
  std::vector<Normalizer> steps;
  for (const nlohmann::json& step : sequence_steps(part, "normalizers")) {
    steps.push_back(make_normalizer(step));
  }
  std::erase_if(steps, std::logical_not());
  return [steps](const Text& text) {
    TextBuffer result = with_prefix("", text);
    for (const Normalizer& step : steps) {
      result = step(result.view());
      check_growth("normalizer", text.bytes.size(), result.view().bytes.size());
    }
    return result;
  };
}

}  // namespace

Normalizer make_normalizer(const nlohmann::json& object) {
  if (object.is_null()) {
    return nullptr;
  }
  return make_part<Normalizer>(object, "normalizer",
                               {{"BertNormalizer", make_bert_normalizer},
                                {"ByteLevel", make_byte_level_normalizer},
                                {"Lowercase", on_letters(lower_letters)},
                                {"NFC", normal_form(/*for_compatibility=*/false, /*composes=*/true)},
                                {"NFD", normal_form(/*for_compatibility=*/false, /*composes=*/false)},
                                {"NFKC", normal_form(/*for_compatibility=*/true, /*composes=*/true)},
                                {"NFKD", normal_form(/*for_compatibility=*/true, /*composes=*/false)},
                                {"Nmt", on_letters(clean_for_translation)},
                                {"Precompiled", make_precompiled_normalizer},
                                {"Prepend", make_prepend_normalizer},
                                {"Replace", make_replace_normalizer},
                                {"Sequence", make_normalizer_sequence},
                                {"Strip", make_strip_normalizer},
                                {"StripAccents", on_letters(strip_marks)}});
}

}  // namespace stoker::models::tokenization
