#include "core/messages/text.h"

#include <algorithm>
#include <cmath>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/printable.h>

namespace stoker {

std::string to_lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') {  // std::tolower would follow the host's locale.
      c = static_cast<char>(c - 'A' + 'a');
    }
  }
  return result;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) {
    return {};
  }
  return text.substr(first, text.find_last_not_of(kSpaces) - first + 1);
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  size_t start = text.find_first_not_of(separators);
  while (start != std::string_view::npos) {
    const size_t end = text.find_first_of(separators, start);
    parts.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return parts;
}

std::string shorten(std::string_view text) {
  constexpr size_t kLongest = 200;
  constexpr size_t kLongestCharacter = 4;
  size_t end = std::min(text.size(), kLongest);
  while (end < text.size() && end + kLongestCharacter > kLongest &&
         (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) {
    --end;
  }
  return printable(text.substr(0, end)) + (end < text.size() ? "..." : "");
}

std::string percent_encode(std::string_view text, std::string_view keep) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
  std::string escaped;
  for (const char c : text) {
    if (kPlain.find(c) != std::string_view::npos || keep.find(c) != std::string_view::npos) {
      escaped += c;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

std::string format_figure(double value) {
  return std::abs(value) >= 1e3 && std::abs(value) < 1e9 ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

std::vector<std::string> wrap_words(std::string_view text, size_t columns) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    size_t end = text.size() <= columns ? text.size() : text.rfind(' ', columns);
    end = std::min(end == std::string_view::npos || end == 0 ? text.find(' ', columns) : end, text.size());
    lines.emplace_back(text.substr(0, text.find_last_not_of(' ', end - (end > 0 ? 1 : 0)) + 1));
    text.remove_prefix(std::min(text.find_first_not_of(' ', end), text.size()));
  }
  return lines;
}

std::string join_first(const std::vector<std::string>& names) {
  const size_t shown = std::min<size_t>(names.size(), 20);
  std::string text = fmt::format("{}", fmt::join(std::span(names).first(shown), ", "));
  if (shown < names.size()) {
    text += fmt::format(" and {} more", names.size() - shown);
  }
  return text;
}

}  // namespace stoker
