#include "io/files/crc32.h"

#include <array>
#include <cstring>

namespace stoker {
namespace {

/// Table n gives a byte's effect after n more bytes, so that eight can be taken at a time.
template <uint32_t Polynomial>
constexpr auto kCrcTables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) {
        crc = (crc >> 1U) ^ ((crc & 1U) * Polynomial);
      }
      table[byte] = crc;
    }
  }
  return tables;
}();

template <uint32_t Polynomial>
uint32_t crc_of(std::string_view bytes, uint32_t so_far) {
  uint32_t crc = ~so_far;
  for (uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, std::to_address(bytes.begin()), sizeof word);
    word ^= crc;
    crc = 0;
    for (size_t i = 0; i < sizeof word; ++i) {
      crc ^= kCrcTables<Polynomial>[7 - i][(word >> (8 * i)) & 0xFFU];
    }
  }
  for (const char byte : bytes) {
    crc = (crc >> 8U) ^ kCrcTables<Polynomial>[0][(crc ^ static_cast<unsigned char>(byte)) & 0xFFU];
  }
  return ~crc;
}

}  // namespace

uint32_t crc32c(std::string_view bytes, uint32_t so_far) {
  return crc_of<0x82F63B78U>(bytes, so_far);
}

uint32_t zip_crc32(std::string_view bytes) {
  return crc_of<0xEDB88320U>(bytes, 0);
}

}  // namespace stoker
