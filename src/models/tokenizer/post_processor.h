#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "models/tokenizer/vocabulary.h"

namespace stoker::models::tokenization {

/// A stretch of an encoding: the tokens of one of the texts, or else special ones.
struct Slot {
  std::optional<size_t> text{};
  Ids special_ids{};
  int64_t type_id = 0;
};
using Layout = std::vector<Slot>;

struct PostProcessor {
  Layout single;
  Layout pair;
};

/// From tokenizer.json's "post_processor", which may be null.
PostProcessor make_post_processor(const nlohmann::json& object, const Vocabulary& vocabulary);

}  // namespace stoker::models::tokenization
