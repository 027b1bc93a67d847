#include "models/tokenizer/letters.h"

#include <algorithm>
#include <utility>

namespace stoker::models::tokenization {

TextBuffer change_letters(const Text& text, const std::function<void(Letters&)>& change) {
  constexpr size_t kStretch = 65'536;
  TextBuffer result(text);
  Letters letters;
  for (std::string_view rest = text.bytes; !rest.empty(); letters.clear()) {
    const std::string_view stretch = rest.substr(0, rest.find_first_of(" \n", kStretch));
    text.at(stretch).for_each_character([&](char32_t code, Origin origin) { letters.push_back({code, origin}); });
    change(letters);
    for (const Letter& letter : letters) {
      result.append(letter.code, letter.origin);
    }
    rest.remove_prefix(stretch.size());
  }
  return result;
}

void decompose_letters(Letters& letters, bool for_compatibility) {
  if (std::ranges::all_of(letters, [](const Letter& letter) { return letter.code < 0x80; })) {
    return;
  }
  for (const Letter& letter : std::exchange(letters, {})) {
    for (const char32_t part : decompose(letter.code, for_compatibility)) {
      letters.push_back({part, letter.origin});
    }
  }
  // utf8proc's own ordering takes quadratic time over a long run of marks.
  const auto class_of = [](const Letter& letter) { return combining_class(letter.code); };
  const auto is_starter = [&](const Letter& letter) { return class_of(letter) == 0; };
  for (auto end = letters.begin(); end != letters.end();) {
    const auto begin = std::find_if_not(end, letters.end(), is_starter);
    end = std::find_if(begin, letters.end(), is_starter);
    std::ranges::stable_sort(begin, end, {}, class_of);
  }
}

void compose_letters(Letters& letters) {
  size_t kept = 0;
  size_t starter = SIZE_MAX;
  for (size_t i = 0; i < letters.size(); ++i) {
    const int own_class = combining_class(letters[i].code);
    const bool reaches_starter =
        starter != SIZE_MAX && (starter + 1 == kept || combining_class(letters[kept - 1].code) < own_class);
    if (const char32_t joined = reaches_starter ? compose(letters[starter].code, letters[i].code) : 0) {
      letters[starter].code = joined;
    } else {
      starter = own_class == 0 ? kept : starter;
      letters[kept++] = letters[i];
    }
  }
  letters.resize(kept);
}

void lower_letters(Letters& letters) {
  std::string lower;
  for (const Letter& letter : std::exchange(letters, {})) {
    lower.clear();
    append_lowercase(lower, letter.code);
    for (std::string_view rest = lower; !rest.empty();) {
      letters.push_back({take_first(rest), letter.origin});
    }
  }
}

}  // namespace stoker::models::tokenization
