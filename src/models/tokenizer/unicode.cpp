#include "models/tokenizer/unicode.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include <utf8proc.h>

namespace stoker::models::tokenization {
namespace {

struct CodeRange {
  char32_t first;
  char32_t last;
};

// `tokenizers` takes its categories from Unicode 8 and its decompositions from Unicode 9. These ranges cover what was
// added up to Unicode 17, and nothing that it knows. tests/interop/test_tokenizers.py checks every code point.
constexpr auto kNewerCategories = std::to_array<CodeRange>(
    {{0x61D, 0x61D},     {0x7FD, 0x7FD},     {0x890, 0x8E2},     {0x9FD, 0x9FE},     {0xA76, 0xA76},
     {0xAFA, 0xAFF},     {0xB55, 0xB55},     {0xC04, 0xC3C},     {0xC77, 0xC77},     {0xC84, 0xC84},
     {0xD00, 0xD00},     {0xD3B, 0xD3C},     {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},
     {0x180F, 0x1886},   {0x1ABF, 0x1AEB},   {0x1B4E, 0x1B4F},   {0x1B7D, 0x1B7F},   {0x1DF6, 0x1DFB},
     {0x2E43, 0x2E5D},   {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},   {0xA8FF, 0xA8FF},   {0xA9BD, 0xA9BD},
     {0x10D24, 0x10F89}, {0x11070, 0x11074}, {0x110C2, 0x110CD}, {0x111CF, 0x111CF}, {0x1123E, 0x11241},
     {0x1133B, 0x1133B}, {0x113BB, 0x1145E}, {0x11660, 0x1166C}, {0x116B9, 0x116B9}, {0x1182F, 0x11FFF},
     {0x12FF1, 0x1612F}, {0x16D6D, 0x16F4F}, {0x16FE2, 0x16FE4}, {0x1CF00, 0x1CF46}, {0x1E000, 0x1E6F5},
     {0x1E944, 0x1E95F}});
constexpr auto kNewerDecompositions = std::to_array<CodeRange>(
    {{0x7FD, 0x7FD},     {0x897, 0x8D3},     {0x9FE, 0x9FE},     {0xC3C, 0xC3C},     {0xD3B, 0xD3C},
     {0xEBA, 0xEBA},     {0x1715, 0x1715},   {0x1ABF, 0x1AEB},   {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},
     {0x105C9, 0x105E4}, {0x10D24, 0x10F85}, {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x11383, 0x113D0},
     {0x1145E, 0x1145E}, {0x11839, 0x11A99}, {0x11D42, 0x1612F}, {0x16D68, 0x16FF1}, {0x1E08F, 0x1E6F5}});
constexpr auto kNewerCompatibles = std::to_array<CodeRange>({{0x32FF, 0x32FF},
                                                             {0xA7F1, 0xA7F4},
                                                             {0xAB69, 0xAB69},
                                                             {0x10781, 0x107BA},
                                                             {0x1CCD6, 0x1CCF9},
                                                             {0x1E030, 0x1E06D},
                                                             {0x1F16C, 0x1F16C},
                                                             {0x1FBF0, 0x1FBF9}});
constexpr auto kNewerMarks = std::to_array<CodeRange>(
    {{0x7FD, 0x7FD},     {0x897, 0x8D3},     {0x9FE, 0x9FE},     {0xAFA, 0xAFF},     {0xB55, 0xB55},
     {0xC04, 0xC3C},     {0xCF3, 0xD00},     {0xD3B, 0xD3C},     {0xD81, 0xD81},     {0xEBA, 0xEBA},
     {0xECE, 0xECE},     {0x1715, 0x1715},   {0x180F, 0x180F},   {0x1ABF, 0x1AEB},   {0x1CF7, 0x1CF7},
     {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},   {0xA8FF, 0xA8FF},   {0x10D24, 0x10F85}, {0x11070, 0x11074},
     {0x110C2, 0x110C2}, {0x11145, 0x11146}, {0x111C9, 0x111C9}, {0x111CE, 0x111CF}, {0x11241, 0x11241},
     {0x1133B, 0x1133B}, {0x113B8, 0x113E2}, {0x1145E, 0x1145E}, {0x1182C, 0x11B67}, {0x11D31, 0x1612F},
     {0x16F4F, 0x16F4F}, {0x16F7F, 0x16F87}, {0x16FE4, 0x16FF1}, {0x1CF00, 0x1CF46}, {0x1E08F, 0x1E6F5}});

// This is BERT's own list, with the gap before U+2B920 that `tokenizers` has.
constexpr auto kChinese = std::to_array<CodeRange>({{0x3400, 0x4DBF},
                                                    {0x4E00, 0x9FFF},
                                                    {0xF900, 0xFAFF},
                                                    {0x20000, 0x2A6DF},
                                                    {0x2A700, 0x2B81F},
                                                    {0x2B920, 0x2CEAF},
                                                    {0x2F800, 0x2FA1F}});
constexpr auto kWhitespace = std::to_array<CodeRange>({{0x9, 0xD},
                                                       {0x20, 0x20},
                                                       {0x85, 0x85},
                                                       {0xA0, 0xA0},
                                                       {0x1680, 0x1680},
                                                       {0x2000, 0x200A},
                                                       {0x2028, 0x2029},
                                                       {0x202F, 0x202F},
                                                       {0x205F, 0x205F},
                                                       {0x3000, 0x3000}});
constexpr auto kAsciiSigns = std::to_array<CodeRange>({{'!', '/'}, {':', '@'}, {'[', '`'}, {'{', '~'}});
constexpr auto kJoinersAndEnclosedLetters = std::to_array<CodeRange>(
    {{0x200C, 0x200D}, {0x24B6, 0x24E9}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}});

bool is_in(std::span<const CodeRange> ranges, char32_t character) {
  if (character < ranges.front().first) {
    return false;
  }
  const auto found = std::ranges::lower_bound(ranges, character, {}, &CodeRange::last);
  return found != ranges.end() && found->first <= character;
}

utf8proc_int32_t code_of(char32_t character) {
  return static_cast<utf8proc_int32_t>(character);
}

utf8proc_category_t old_category(char32_t character) {
  switch (character) {
    case 0x166D:
    case 0x111C9:
      return UTF8PROC_CATEGORY_PO;
    case 0x1734:
    case 0x1171E:
      return UTF8PROC_CATEGORY_MN;
    default:
      return is_in(kNewerCategories, character) ? UTF8PROC_CATEGORY_CN : utf8proc_category(code_of(character));
  }
}

}  // namespace

char32_t take_first(std::string_view& text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                                   static_cast<utf8proc_ssize_t>(text.size()), &code);
  text.remove_prefix(static_cast<size_t>(length));
  return static_cast<char32_t>(code);
}

char32_t take_last(std::string_view& text) {
  size_t start = text.size() - 1;
  while ((static_cast<uint8_t>(text[start]) & 0xC0U) == 0x80) {
    --start;
  }
  std::string_view last = text.substr(start);
  text.remove_suffix(last.size());
  return take_first(last);
}

std::string_view take_character(std::string_view& text) {
  const std::string_view whole = text;
  take_first(text);
  return whole.substr(0, whole.size() - text.size());
}

std::string_view take_grapheme(std::string_view& text) {
  const std::string_view whole = text;
  utf8proc_int32_t state = 0;
  char32_t previous = take_first(text);
  for (std::string_view rest = text; !rest.empty(); text = rest) {
    const char32_t next = take_first(rest);
    if (utf8proc_grapheme_break_stateful(code_of(previous), code_of(next), &state)) {
      break;
    }
    previous = next;
  }
  return whole.substr(0, whole.size() - text.size());
}

std::string_view without_space(std::string_view text, char32_t (*take)(std::string_view&)) {
  for (std::string_view rest = text; !rest.empty() && is_whitespace(take(rest));) {
    text = rest;
  }
  return text;
}

void append_character(std::string& text, char32_t character) {
  std::array<char, 4> bytes{};
  const auto length = utf8proc_encode_char(code_of(character), reinterpret_cast<utf8proc_uint8_t*>(bytes.data()));
  text.append(bytes.data(), static_cast<size_t>(length));
}

void replace_each(std::string& text, std::string_view from, std::string_view to) {
  std::string result;
  size_t done = 0;
  for (size_t at = text.find(from); !from.empty() && at != std::string::npos; at = text.find(from, done)) {
    result.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  text.replace(0, done, result);
}

bool is_whitespace(char32_t character) {
  return is_in(kWhitespace, character);
}

bool is_word_character(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(code_of(character));
  const bool is_letter_mark_or_digit = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL;
  return is_letter_mark_or_digit || category == UTF8PROC_CATEGORY_PC || is_in(kJoinersAndEnclosedLetters, character);
}

bool is_punctuation(char32_t character) {
  const utf8proc_category_t category = old_category(character);
  return (category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO) || is_in(kAsciiSigns, character);
}

bool is_control(char32_t character) {
  const utf8proc_category_t category = old_category(character);
  return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_CO;
}

bool is_nonspacing_mark(char32_t character) {
  return old_category(character) == UTF8PROC_CATEGORY_MN;
}

bool is_chinese(char32_t character) {
  return is_in(kChinese, character);
}

bool is_mark(char32_t character) {
  const utf8proc_category_t category =
      is_in(kNewerMarks, character) ? UTF8PROC_CATEGORY_CN : utf8proc_category(code_of(character));
  const bool was_mark = character == 0x1CF2 || character == 0x1CF3;  // These two Vedic signs later became letters.
  return was_mark || (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME);
}

bool is_number(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(code_of(character));
  return category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO;
}

std::u32string decompose(char32_t character, bool for_compatibility) {
  if (character < 0x80 || is_in(kNewerDecompositions, character) || is_in(kNewerCompatibles, character)) {
    return {character};
  }
  std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has the most.
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (for_compatibility ? UTF8PROC_COMPAT : 0));
  const auto count = utf8proc_decompose_char(code_of(character), parts.data(), parts.size(), options, nullptr);
  return {parts.begin(), parts.begin() + count};
}

char32_t compose(char32_t first, char32_t second) {
  std::array pair = {code_of(first), code_of(second)};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  const bool are_joined = second >= 0x300 && utf8proc_normalize_utf32(pair.data(), pair.size(), options) == 1;
  const auto joined = static_cast<char32_t>(pair[0]);
  return are_joined && joined != first && !is_in(kNewerDecompositions, joined) ? joined : 0;
}

int combining_class(char32_t character) {
  return is_in(kNewerDecompositions, character) ? 0 : utf8proc_get_property(code_of(character))->combining_class;
}

void append_uppercase(std::string& text, char32_t character) {
  if (character == U'\u00DF') {
    text += "SS";
  } else {
    append_character(text, static_cast<char32_t>(utf8proc_toupper(code_of(character))));
  }
}

void append_lowercase(std::string& text, char32_t character) {
  append_character(text, static_cast<char32_t>(utf8proc_tolower(code_of(character))));
  // This is the only letter whose lower case is two characters: an i and a combining dot.
  if (character == U'\u0130') {
    append_character(text, U'\u0307');
  }
}

}  // namespace stoker::models::tokenization
