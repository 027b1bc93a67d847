#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Characters as Hugging Face's `tokenizers` sees them, which is not always as today's Unicode does.
// All text here is valid UTF-8.

namespace stoker::models::tokenization {

/// Removes the first character of `text`, which has one, and returns it.
char32_t take_first(std::string_view& text);
char32_t take_last(std::string_view& text);
/// Like `take_first`, but these return the bytes: of a character, or of one with its marks.
std::string_view take_character(std::string_view& text);
std::string_view take_grapheme(std::string_view& text);
void append_character(std::string& text, char32_t character);
void replace_each(std::string& text, std::string_view from, std::string_view to);

bool is_whitespace(char32_t character);
/// What `\w` matches.
bool is_word_character(char32_t character);
/// Every ASCII sign too.
bool is_punctuation(char32_t character);
/// Control, format and private-use characters.
bool is_control(char32_t character);
bool is_nonspacing_mark(char32_t character);
bool is_chinese(char32_t character);

/// The canonical decomposition, NFD.
std::u32string decompose(std::u32string_view text);
/// Takes no account of the characters around it.
void append_lowercase(std::string& text, char32_t character);

}  // namespace stoker::models::tokenization
