#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// These functions classify characters as Hugging Face's `tokenizers` does, which may differ from current Unicode. All
// text here is valid UTF-8.

namespace stoker::models::tokenization {

/// Removes the first character of `text`, which has one, and returns it.
char32_t take_first(std::string_view& text);
char32_t take_last(std::string_view& text);
/// These work like `take_first`, but return the bytes of a character, or of a character with its marks.
std::string_view take_character(std::string_view& text);
std::string_view take_grapheme(std::string_view& text);
/// Strips the whitespace from the end of `text` that `take` takes from.
std::string_view without_space(std::string_view text, char32_t (*take)(std::string_view&));
void append_character(std::string& text, char32_t character);
void replace_each(std::string& text, std::string_view from, std::string_view to);

bool is_whitespace(char32_t character);
/// Matches what `\w` does.
bool is_word_character(char32_t character);
/// Every ASCII symbol counts too.
bool is_punctuation(char32_t character);
/// Matches control, format and private-use characters.
bool is_control(char32_t character);
bool is_nonspacing_mark(char32_t character);
bool is_chinese(char32_t character);
bool is_mark(char32_t character);
bool is_number(char32_t character);

/// Returns the full canonical decomposition, or that for compatibility.
std::u32string decompose(char32_t character, bool for_compatibility);
/// Returns 0 if the two have no canonical composition.
char32_t compose(char32_t first, char32_t second);
int combining_class(char32_t character);
/// These take no account of the characters around it.
void append_lowercase(std::string& text, char32_t character);
void append_uppercase(std::string& text, char32_t character);

}  // namespace stoker::models::tokenization
