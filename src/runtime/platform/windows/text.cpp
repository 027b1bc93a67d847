#include "runtime/platform/text.h"

#include <algorithm>

#include "runtime/platform/windows/win32.h"

namespace stoker::platform {
namespace {

constexpr size_t kLongestCharacter = 4;
/// Windows counts a text's length in 32 bits.
constexpr size_t kLongestPiece = size_t{1} << 20U;

/// Returns an empty string unless `bytes` are whole, valid characters.
std::string as_utf8(std::string_view bytes, Encoding from) {
  if (from == Encoding::Utf8 || from == Encoding::Windows1252) {
    return narrow(from == Encoding::Utf8 ? widen(bytes, CP_UTF8, MB_ERR_INVALID_CHARS) : widen(bytes, 1252));
  }
  std::wstring wide(bytes.size() % 2 == 0 ? bytes.size() / 2 : 0, L'\0');
  const size_t high = from == Encoding::Utf16Le ? 1 : 0;
  for (size_t i = 0; i < wide.size(); ++i) {
    wide[i] = MAKEWORD(bytes[(2 * i) + 1 - high], bytes[(2 * i) + high]);
  }
  return narrow(wide, WC_ERR_INVALID_CHARS);
}

}  // namespace

// Windows does not say where a conversion failed. So the pieces grow while they convert, and shrink when they do not.
void convert_to_utf8(std::string_view bytes, Encoding from, std::string* output,
                     const std::function<void(size_t position)>& on_invalid) {
  size_t length = kLongestPiece;
  for (size_t position = 0; position < bytes.size();) {
    const std::string_view piece = bytes.substr(position, length);
    if (const std::string text = as_utf8(piece, from); !text.empty()) {
      if (output != nullptr) {
        output->append(text);
      }
      position += piece.size();
      length = std::clamp(2 * piece.size(), kLongestCharacter, kLongestPiece);
    } else if (piece.size() > 1) {
      length = piece.size() > 2 * kLongestCharacter ? piece.size() / 2 : piece.size() - 1;
    } else {
      on_invalid(position++);
      length = kLongestCharacter;
    }
  }
}

std::u32string code_points_of(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) {
    size_t length = std::min(text.size(), kLongestPiece);
    while (length < text.size() && (static_cast<unsigned char>(text[length]) & 0xC0U) == 0x80U) {
      ++length;  // A piece must not end within a character.
    }
    for (const wchar_t unit : widen(text.substr(0, length))) {
      if (IS_LOW_SURROGATE(unit)) {
        codes.back() = 0x10000 + ((codes.back() - HIGH_SURROGATE_START) << 10U) + (unit - LOW_SURROGATE_START);
      } else {
        codes += unit;
      }
    }
    text.remove_prefix(length);
  }
  return codes;
}

}  // namespace stoker::platform
