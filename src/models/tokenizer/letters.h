#pragma once

#include <functional>
#include <vector>

#include "models/tokenizer/text.h"

namespace stoker::models::tokenization {

struct Letter {
  char32_t code = 0;
  Origin origin{};
};
using Letters = std::vector<Letter>;

/// Lets `change` work on the text's characters. A long text comes in stretches that start at a space, which no accent
/// reaches across, since each character takes twelve bytes meanwhile.
TextBuffer change_letters(const Text& text, const std::function<void(Letters&)>& change);

/// Gives NFD, or NFKD.
void decompose_letters(Letters& letters, bool for_compatibility);
/// Takes decomposed letters on to NFC or NFKC.
void compose_letters(Letters& letters);
void lower_letters(Letters& letters);

}  // namespace stoker::models::tokenization
