#pragma once

#include <bit>
#include <string>
#include <string_view>

namespace stoker::test {

inline std::string utf16(std::u16string_view text, std::endian order) {
  std::string bytes;
  for (const char16_t unit : text) {
    const auto high = static_cast<char>(unit / 256);
    const auto low = static_cast<char>(unit % 256);
    bytes += order == std::endian::little ? std::string{low, high} : std::string{high, low};
  }
  return bytes;
}

}  // namespace stoker::test
