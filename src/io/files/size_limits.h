#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "runtime/platform/memory.h"

// These limit the size of a file that is read whole. docs/limits.md lists every limit.

namespace stoker {

/// This limit is for arguments, schemas, configurations and tokenizers, which grow tenfold and more when they are
/// parsed.
inline constexpr uint64_t kMaxSettingsBytes = 100'000'000;

/// This limit is for texts, tables and logs, which are held beside what is decoded or parsed from them.
inline uint64_t max_data_bytes() {
  return platform::memory_limit() / 3;
}

/// Works like the public `read_text_file`, with another limit than `max_data_bytes`.
std::string read_text_file(const std::filesystem::path& path, uint64_t max_bytes);

}  // namespace stoker
