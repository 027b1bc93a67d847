#include "io/files/base64.h"

#include <cstdint>

#include <fmt/format.h>

#include <stoker/core/error.h>

namespace stoker {
namespace {

constexpr std::string_view kBase64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

}  // namespace

std::string encode_base64(std::string_view bytes) {
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const std::string_view group = bytes.substr(start, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < 3; ++i) {
      bits = (bits << 8U) | (i < group.size() ? static_cast<uint8_t>(group[i]) : 0U);
    }
    for (size_t i = 0; i < 4; ++i) {
      text += i <= group.size() ? kBase64Digits[(bits >> (18 - (6 * i))) & 63U] : '=';
    }
  }
  return text;
}

std::string decode_base64(std::string_view text, std::string_view what) {
  std::string bytes;
  uint32_t bits = 0;
  uint32_t waiting = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const size_t value = kBase64Digits.find(digit);
    if (value == std::string_view::npos) {
      throw ArgumentError(fmt::format("{} is damaged: it is not Base64", what));
    }
    bits = (bits << 6U) | static_cast<uint32_t>(value);
    waiting += 6;
    if (waiting >= 8) {
      waiting -= 8;
      bytes += static_cast<char>(bits >> waiting);
    }
  }
  return bytes;
}

}  // namespace stoker
