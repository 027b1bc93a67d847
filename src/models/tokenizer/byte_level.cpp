#include <algorithm>
#include <array>
#include <bit>

#include "io/files/encoding.h"
#include "models/tokenizer/regex.h"
#include "models/tokenizer/stages.h"
#include "models/tokenizer/unicode.h"

namespace stoker::models::tokenization {
namespace {

/// This is GPT-2's pattern, which matches every character.
constexpr std::string_view kWordPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Maps each byte to a character: itself if that is visible in Latin-1, or else the next one from U+0100.
constexpr std::array<char32_t, 256> kByteCharacters = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < characters.size(); ++byte) {
    const bool is_visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = is_visible ? byte : spare++;
  }
  return characters;
}();

/// A token with a character that stands for no byte, as an added one may have, stands for itself.
std::string bytes_of(std::string_view token) {
  std::string bytes;
  for (std::string_view rest = token; !rest.empty();) {
    const auto byte = std::ranges::find(kByteCharacters, take_first(rest)) - kByteCharacters.begin();
    if (byte == std::ssize(kByteCharacters)) {
      return std::string(token);
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

/// Returns how many of `bytes` are the start of one character, or the whole of it. It is at least 1.
size_t character_prefix(std::string_view bytes) {
  const auto length = static_cast<size_t>(std::countl_one(static_cast<unsigned char>(bytes.front())));
  for (size_t taken = std::min({length, bytes.size(), size_t{4}}); taken > 1; --taken) {
    const std::string completed = std::string(bytes.substr(0, taken)).append(length - taken, '\x80');
    if (is_utf8(completed)) {
      return taken;
    }
  }
  return 1;
}

/// Writes one U+FFFD for a truncated character, as Rust and Python do. `with_valid_utf8` writes one for each byte.
std::string mend_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::string_view character = bytes.substr(0, character_prefix(bytes));
    text += is_utf8(character) ? character : "\xEF\xBF\xBD";
    bytes.remove_prefix(character.size());
  }
  return text;
}

void append_as_characters(const Text& text, TextBuffer& characters) {
  for (size_t i = 0; i < text.bytes.size(); ++i) {
    characters.append(kByteCharacters[static_cast<unsigned char>(text.bytes[i])], text.between(i, i + 1).origin());
  }
}

}  // namespace

Normalizer make_byte_level_normalizer(const Part& part) {
  part.allow_only({});
  return [](const Text& text) {
    TextBuffer characters(text);
    append_as_characters(text, characters);
    return characters;
  };
}

PreTokenizer make_byte_level_pre_tokenizer(const Part& part) {
  part.allow_only({"add_prefix_space", "use_regex", "trim_offsets"});  // Only a post-processor trims.
  return [adds_space = part.flag("add_prefix_space", true), cuts = part.flag("use_regex", true),
          find_words = find_regex(kWordPattern)](const Text& given, const WordSink& sink) {
    const bool lacks_space = adds_space && !given.bytes.starts_with(' ');
    const TextBuffer spaced = lacks_space ? with_prefix(" ", given) : TextBuffer(given);
    const Text text = lacks_space ? spaced.view() : given;
    TextBuffer characters(text);
    const auto pass_on = [&](size_t begin, size_t end) {
      characters.clear();
      append_as_characters(text.between(begin, end), characters);
      sink(characters.view());
    };
    if (cuts) {
      find_words(text.bytes, pass_on);
    } else {
      pass_on(0, text.bytes.size());
    }
  };
}

Decoder make_byte_level_decoder(const Part& part) {
  // The decoder shares the pre-tokenizer's options, and none bears on it.
  part.allow_only({"add_prefix_space", "use_regex", "trim_offsets"});
  return [](Strings& tokens) {
    std::string bytes;
    for (const std::string& token : tokens) {
      bytes += bytes_of(token);
    }
    tokens = {is_utf8(bytes) ? bytes : mend_utf8(bytes)};
  };
}

}  // namespace stoker::models::tokenization
