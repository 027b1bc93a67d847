#include "io/files/encoding.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "runtime/platform/text.h"

namespace stoker {
namespace {

using platform::convert_to_utf8;
using platform::Encoding;

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

bool is_ascii_byte(unsigned char byte) {
  return byte < 0x80;
}

int64_t line_at(std::string_view text, size_t position) {
  return 1 + std::ranges::count(text.substr(0, position), '\n');
}

/// Calls `on_invalid` with the position of each byte that is not part of a UTF-8 character.
void find_invalid_utf8(std::string_view bytes, const std::function<void(size_t position)>& on_invalid) {
  if (!std::ranges::all_of(bytes, is_ascii_byte)) {
    convert_to_utf8(bytes, Encoding::Utf8, nullptr, on_invalid);
  }
}

/// Checks whether the first four UTF-16 units are ASCII, as a header often is even above rows in another script.
bool starts_with_wide_ascii(std::string_view bytes, size_t high) {
  for (size_t i = 0; i < 8; ++i) {
    if (i >= bytes.size() || (i % 2 == high ? bytes[i] != '\0' : bytes[i] == '\0' || !is_ascii_byte(bytes[i]))) {
      return false;
    }
  }
  return true;
}

/// Detects UTF-16 and its byte order from the byte-order mark, or from the zero high bytes of Latin text.
std::optional<Encoding> detect_utf16(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || starts_with_wide_ascii(bytes, 1)) {
    return Encoding::Utf16Le;
  }
  if (bytes.starts_with("\xFE\xFF") || starts_with_wide_ascii(bytes, 0)) {
    return Encoding::Utf16Be;
  }
  std::array<size_t, 2> zeros{};
  const size_t sampled = std::min<size_t>(bytes.size(), 4096);
  for (size_t i = 0; i < sampled; ++i) {
    zeros[i % 2] += static_cast<size_t>(bytes[i] == '\0');
  }
  if (std::max(zeros[0], zeros[1]) <= sampled / 4) {
    return std::nullopt;
  }
  return zeros[1] > zeros[0] ? Encoding::Utf16Le : Encoding::Utf16Be;
}

std::string decode_utf16(std::string_view bytes, Encoding encoding) {
  if (bytes.size() % 2 != 0) {
    throw IoError("it looks like UTF-16, but ends in the middle of a character");
  }
  std::string text;
  convert_to_utf8(bytes, encoding, &text, [&](size_t position) {
    throw IoError(fmt::format(
        "it looks like UTF-16, but line {} has half a character at byte {}, as where a text is cut inside an emoji",
        line_at(text, text.size()), position));
  });
  return text;
}

/// Checks whether invalid UTF-8 starts like an emoji, or like the first of an emoji's two surrogates.
bool starts_with_half_an_emoji(std::string_view bytes) {
  return bytes.starts_with("\xF0\x9F") || bytes.starts_with("\xED\xA0\xBC") || bytes.starts_with("\xED\xA0\xBD") ||
         bytes.starts_with("\xED\xA0\xBE");
}

std::string decode_eight_bit(std::string bytes) {
  size_t first_invalid = bytes.size();
  int64_t invalid_bytes = 0;
  int64_t invalid_lead_bytes = 0;
  const auto is_lead_byte = [](unsigned char byte) { return byte >= 0xC0; };
  find_invalid_utf8(bytes, [&](size_t position) {
    first_invalid = std::min(first_invalid, position);
    ++invalid_bytes;
    invalid_lead_bytes += static_cast<int64_t>(is_lead_byte(bytes[position]));
  });
  if (invalid_bytes == 0) {
    return bytes;
  }
  if (starts_with_half_an_emoji(std::string_view(bytes).substr(first_invalid))) {
    throw IoError(
        fmt::format("it is UTF-8, but line {} has a text that is cut inside an emoji; remove the half that is left",
                    line_at(bytes, first_invalid)));
  }
  // Windows-1252 text is valid UTF-8 only by rare accident, so mostly valid text is damaged UTF-8.
  const int64_t multibyte_characters = std::ranges::count_if(bytes, is_lead_byte) - invalid_lead_bytes;
  if (multibyte_characters >= invalid_bytes || bytes.starts_with(kUtf8Mark)) {
    throw IoError(fmt::format("it is UTF-8, but line {} has the invalid byte 0x{:02X}; save it again as UTF-8",
                              line_at(bytes, first_invalid), static_cast<unsigned char>(bytes[first_invalid])));
  }
  // iconv rejects the five bytes that Windows-1252 leaves undefined. Windows reads each as the code point of its value.
  std::string text;
  convert_to_utf8(bytes, Encoding::Windows1252, &text, [&](size_t position) { text += {'\xC2', bytes[position]}; });
  return text;
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  bool is_valid = true;
  find_invalid_utf8(bytes, [&](size_t /*position*/) { is_valid = false; });
  return is_valid;
}

std::string with_valid_utf8(std::string_view bytes) {
  std::string text;
  size_t copied = 0;
  find_invalid_utf8(bytes, [&](size_t position) {
    text.append(bytes, copied, position - copied).append("\xEF\xBF\xBD");
    copied = position + 1;
  });
  text.append(bytes, copied);
  return text;
}

std::u32string to_code_points(std::string_view bytes) {
  return platform::code_points_of(with_valid_utf8(bytes));
}

std::string decode_text(std::string bytes) {
  const std::optional<Encoding> utf16 = detect_utf16(bytes);
  std::string text = utf16 ? decode_utf16(bytes, *utf16) : decode_eight_bit(std::move(bytes));
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    throw IoError(fmt::format("it has zero bytes, first on line {}, so it is not text in UTF-8, UTF-16 or Windows-1252",
                              line_at(text, zero)));
  }
  if (text.starts_with(kUtf8Mark)) {
    text.erase(0, kUtf8Mark.size());
  }
  return text;
}

std::string with_unix_line_ends(std::string text) {
  size_t kept = 0;
  char previous = '\0';
  for (const char c : text) {
    if (c != '\n' || previous != '\r') {
      text[kept++] = c == '\r' ? '\n' : c;
    }
    previous = c;
  }
  text.resize(kept);
  return text;
}

}  // namespace stoker
