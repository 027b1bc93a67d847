#include <cstring>
#include <optional>

#include <stoker/core/error.h>

#include "io/files/base64.h"
#include "io/files/encoding.h"
#include "models/tokenizer/stages.h"
#include "models/tokenizer/unicode.h"

namespace stoker::models::tokenization {
namespace {

/// Holds SentencePiece's normalisation rules: a double-array trie of texts, and then their replacements. They are
/// applied here, since `tokenizers` does so one grapheme at a time, which gives other text than the library.
class CharacterMap {
 public:
  CharacterMap(std::string_view bytes, std::string name) : name_(std::move(name)) {
    uint32_t trie_size = 0;
    check(bytes.size() > sizeof trie_size);
    std::memcpy(&trie_size, bytes.data(), sizeof trie_size);
    bytes.remove_prefix(sizeof trie_size);
    check(trie_size > 0 && trie_size % sizeof(uint32_t) == 0 && trie_size < bytes.size());
    units_.resize(trie_size / sizeof(uint32_t));
    std::memcpy(units_.data(), bytes.data(), trie_size);
    replacements_ = bytes.substr(trie_size);
    check(replacements_.ends_with('\0') && is_utf8(replacements_));
    for (size_t node = 0; node < units_.size(); ++node) {
      if (!is_value(node) && ends_a_rule(node)) {
        check(children(node) < units_.size() && value(node) < replacements_.size() &&
              (static_cast<uint8_t>(replacements_[value(node)]) & 0xC0U) != 0x80);
      }
    }
  }

  TextBuffer operator()(const Text& text) const {
    constexpr size_t kLongestWhole = 5;  // A grapheme of more bytes is taken apart.
    TextBuffer result(text);
    for (std::string_view rest = text.bytes; !rest.empty();) {
      std::string_view grapheme = take_grapheme(rest);
      if (const auto whole = grapheme.size() <= kLongestWhole ? replacement(grapheme) : std::nullopt) {
        // Each new character stands for the old one in its place, or else for the last.
        Origin origin;
        for (std::string_view added = *whole; !added.empty();) {
          origin = grapheme.empty() ? origin : text.at(take_character(grapheme)).origin();
          result.append(take_character(added), origin);
        }
        continue;
      }
      while (!grapheme.empty()) {
        const std::string_view character = take_character(grapheme);
        result.append(replacement(character).value_or(character), text.at(character).origin());
      }
    }
    return result;
  }

 private:
  void check(bool is_sound) const {
    if (!is_sound) {
      throw ArgumentError(fmt::format("{} is damaged; download or save the tokenizer again", name_));
    }
  }

  bool is_value(size_t node) const { return (units_[node] >> 31U) != 0; }
  bool ends_a_rule(size_t node) const { return (units_[node] & 0x100U) != 0; }
  size_t children(size_t node) const { return node ^ ((units_[node] >> 10U) << ((units_[node] & 0x200U) >> 6U)); }
  size_t value(size_t node) const { return units_[children(node)] & 0x7FFFFFFFU; }

  /// Returns the replacement of the shortest rule that `text` starts with.
  std::optional<std::string_view> replacement(std::string_view text) const {
    size_t node = 0;
    for (const char character : text) {
      const auto byte = static_cast<uint8_t>(character);
      node = children(node) ^ byte;
      if (byte == 0 || node >= units_.size() || is_value(node) || (units_[node] & 0xFFU) != byte) {
        break;
      }
      if (ends_a_rule(node)) {
        return &replacements_[value(node)];
      }
    }
    return std::nullopt;
  }

  std::string name_;
  std::vector<uint32_t> units_;
  std::string replacements_;  // Each ends in a null.
};

}  // namespace

Normalizer make_precompiled_normalizer(const Part& part) {
  part.allow_only({"precompiled_charsmap"});
  const std::string name = part.describe("precompiled_charsmap");
  return CharacterMap(decode_base64(part.get<std::string>("precompiled_charsmap"), name), name);
}

}  // namespace stoker::models::tokenization
