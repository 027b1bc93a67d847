#include "models/tokenizer/text.h"

#include <fmt/format.h>

#include <stoker/core/error.h>

namespace stoker::models::tokenization {

TextBuffer TextBuffer::of_input(std::string_view input) {
  if (input.size() > UINT32_MAX) {
    throw DataError(
        fmt::format("a text of {} bytes is more than the limit of 4 GiB; use encode_in_chunks", input.size()));
  }
  TextBuffer buffer;
  buffer.origins_.reserve(input.size());
  for (uint32_t start = 0; !input.empty();) {
    const std::string_view character = take_character(input);
    const uint32_t end = start + static_cast<uint32_t>(character.size());
    buffer.append(character, {start, end});
    start = end;
  }
  return buffer;
}

void TextBuffer::note_origin(size_t start, Origin origin) {
  starts_input_ = start == 0 ? origin.begin == 0 : starts_input_;
  if (keeps_origins_) {
    origins_.resize(bytes_.size(), origin);
  }
}

void TextBuffer::append(std::string_view bytes, Origin origin) {
  bytes_ += bytes;
  note_origin(bytes_.size() - bytes.size(), origin);
}

void TextBuffer::append(char32_t character, Origin origin) {
  const size_t start = bytes_.size();
  append_character(bytes_, character);
  note_origin(start, origin);
}

void TextBuffer::append(const Text& text) {
  starts_input_ = bytes_.empty() ? text.starts_input : starts_input_;
  bytes_ += text.bytes;
  if (keeps_origins_ && text.origins != nullptr) {
    origins_.insert(origins_.end(), text.origins, text.origins + text.bytes.size());
  }
}

void TextBuffer::clear() {
  bytes_.clear();
  origins_.clear();
}

TextBuffer with_prefix(std::string_view prefix, const Text& text) {
  TextBuffer result(text);
  if (!text.bytes.empty()) {
    result.append(prefix, text.between(0, 1).origin());
    result.append(text);
  }
  return result;
}

}  // namespace stoker::models::tokenization
