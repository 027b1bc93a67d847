#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "models/tokenizer/unicode.h"

namespace stoker::models::tokenization {

/// Gives the bytes of the input that a piece of text came from.
struct Origin {
  uint32_t begin = 0;
  uint32_t end = 0;
};

/// Views text on its way through the stages.
struct Text {
  std::string_view bytes{};
  /// It has an entry for each byte, or is null where nobody asks for offsets.
  const Origin* origins = nullptr;
  bool starts_input = false;

  /// `part` must lie within `bytes`.
  Text at(std::string_view part) const {
    const auto offset = part.data() - bytes.data();
    const Origin* own = origins != nullptr ? origins + offset : nullptr;
    return {part, own, own != nullptr && !part.empty() ? own->begin == 0 : starts_input && offset == 0};
  }
  Text between(size_t begin, size_t end) const { return at(bytes.substr(begin, end - begin)); }

  /// Without `origins`, it tells only whether the input begins here.
  Origin origin() const {
    return origins != nullptr && !bytes.empty() ? Origin{origins[0].begin, origins[bytes.size() - 1].end}
                                                : Origin{starts_input ? 0U : 1U, 1};
  }

  /// Calls `visit(character, origin)`.
  template <class Visit>
  void for_each_character(const Visit& visit) const {
    for (std::string_view rest = bytes; !rest.empty();) {
      const Origin own = at(rest.substr(0, 1)).origin();
      visit(take_first(rest), own);
    }
  }
};

/// Holds the text that a stage makes from `source`.
class TextBuffer {
 public:
  explicit TextBuffer(const Text& source) : keeps_origins_(source.origins != nullptr) {}
  /// Starts the input itself, and keeps track of its bytes.
  static TextBuffer of_input(std::string_view input);

  void append(std::string_view bytes, Origin origin);
  void append(char32_t character, Origin origin);
  void append(const Text& text);
  void clear();

  Text view() const { return {bytes_, keeps_origins_ ? origins_.data() : nullptr, starts_input_}; }

 private:
  TextBuffer() = default;
  void note_origin(size_t start, Origin origin);

  std::string bytes_;
  std::vector<Origin> origins_;
  bool keeps_origins_ = true;
  bool starts_input_ = false;
};

/// The prefix counts as a part of the first character, and an empty text gets none.
TextBuffer with_prefix(std::string_view prefix, const Text& text);

}  // namespace stoker::models::tokenization
