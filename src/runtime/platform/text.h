#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace stoker::platform {

enum class Encoding : uint8_t { Utf8, Utf16Le, Utf16Be, Windows1252 };

/// Appends `bytes` to `output` as UTF-8, or only validates them if that is null. A byte that starts no valid character
/// is skipped, after `on_invalid` has been called with its position.
void convert_to_utf8(std::string_view bytes, Encoding from, std::string* output,
                     const std::function<void(size_t position)>& on_invalid);

/// `text` must be valid UTF-8.
std::u32string code_points_of(std::string_view text);

}  // namespace stoker::platform
