#pragma once

#include <chrono>
#include <cstddef>

// A template comes with a downloaded model, so it must not be able to hang the program or to fill its memory or stack.

namespace stoker::models::jinja {

inline constexpr size_t kMaxSourceBytes = 1'000'000;
/// This limits the nesting of statements and expressions, both as they are written and as macros call each other.
inline constexpr int kMaxNesting = 200;
inline constexpr size_t kMaxValueDepth = 64;
/// This limits any one text, list or dictionary, and the result.
inline constexpr size_t kMaxValueBytes = 64'000'000;
/// This limits all the texts that one rendering makes on its way.
inline constexpr size_t kMaxBytesMade = 2'000'000'000;
inline constexpr std::chrono::seconds kMaxTime{5};

}  // namespace stoker::models::jinja
