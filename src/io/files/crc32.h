#pragma once

#include <cstdint>
#include <string_view>

namespace stoker {

/// Computes CRC-32C (Castagnoli). To continue over more bytes, pass the result so far.
uint32_t crc32c(std::string_view bytes, uint32_t so_far = 0);

/// Computes the CRC-32 of zip archives.
uint32_t zip_crc32(std::string_view bytes);

}  // namespace stoker
