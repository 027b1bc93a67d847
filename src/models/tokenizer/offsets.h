#pragma once

#include <string_view>

#include "models/tokenizer/pipeline.h"

namespace stoker::models::tokenization {

/// Takes the spaces at each end of a token out of its origin in `input`, if the post-processor asks for that.
void trim_offsets(Tokens& tokens, std::string_view input, const Pipeline& pipeline, bool has_added_space);

}  // namespace stoker::models::tokenization
