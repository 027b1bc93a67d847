#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "models/tokenizer/vocabulary.h"

namespace stoker::models::tokenization {

/// A slot is one span of an encoding, with either the tokens of one text or special tokens.
struct Slot {
  std::optional<size_t> text{};
  Ids special_ids{};
  int64_t type_id = 0;
};
using Layout = std::vector<Slot>;

struct PostProcessor {
  Layout single;
  Layout pair;
  /// The offsets then leave out the spaces at each end of a token.
  bool trims_offsets = false;
  /// The first token's one space is then taken to have been added, and is not trimmed.
  bool expects_prefix_space = false;
};

/// Reads tokenizer.json's "post_processor", which may be null.
PostProcessor make_post_processor(const nlohmann::json& object, const Vocabulary& vocabulary);

}  // namespace stoker::models::tokenization
