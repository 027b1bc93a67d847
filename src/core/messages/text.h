#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// A message of this length fits 80 columns, after the time that the default logger puts before it.
inline constexpr size_t kLogColumns = 69;

std::string to_lower(std::string_view text);
std::string_view trim(std::string_view text);
/// Cuts at each of the characters in `separators`, and leaves out empty parts.
std::vector<std::string> split(std::string_view text, std::string_view separators);
/// Keeps a value from outside short enough for a message.
std::string shorten(std::string_view text);
/// Percent-encodes all but letters, digits, "-._~" and the characters in `keep`.
std::string percent_encode(std::string_view text, std::string_view keep = {});
/// Formats a metric with four significant digits, or a count with all of its digits.
std::string format_figure(double value);
/// Breaks a text at spaces into lines of at most `columns` bytes. A longer word has a line to itself.
std::vector<std::string> wrap_words(std::string_view text, size_t columns);
/// Joins the first few names, as in "a, b, c and 12 more".
std::string join_first(const std::vector<std::string>& names);

}  // namespace stoker
