#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

// These are the parts of the zip format that both the reader and `inflate` need. Its numbers are little-endian.
namespace stoker::zip {

inline constexpr std::string_view kLocalHeader = "PK\x03\x04";
inline constexpr std::string_view kDirectoryHeader = "PK\x01\x02";
inline constexpr std::string_view kEnd = "PK\x05\x06";
inline constexpr std::string_view kEnd64 = "PK\x06\x06";
inline constexpr std::string_view kEnd64Locator = "PK\x06\x07";

inline constexpr size_t kLocalHeaderBytes = 30;

inline constexpr uint64_t kStored = 0;
inline constexpr uint64_t kDeflated = 8;

/// A 32-bit field has this value when the real one is in the extra field with the id `kExtra64`.
inline constexpr uint64_t kSeeExtra64 = 0xFFFFFFFF;
inline constexpr uint64_t kExtra64 = 1;

struct Entry {
  uint64_t method = kStored;
  uint64_t checksum = 0;
  uint64_t stored_bytes = 0;
  uint64_t bytes = 0;
  uint64_t header_position = 0;
};

}  // namespace stoker::zip
