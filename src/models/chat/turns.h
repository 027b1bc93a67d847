#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "models/jinja/value.h"
#include "models/tokenizer/pipeline.h"

namespace stoker::models {

using RenderMessages = std::function<std::string(const jinja::List& messages, bool add_generation_prompt)>;

struct TurnSpan {
  size_t begin = 0;
  size_t end = 0;
};

/// Returns the bytes of `whole`, which is all of `messages` rendered, that the model writes for the assistant's message
/// `index`. Few templates mark them, so it compares with renderings in which that message is replaced or not yet there.
TurnSpan find_turn(const RenderMessages& render, const jinja::List& messages, size_t index, std::string_view whole);

/// Returns the tokens that overlap those bytes, and the special token that follows them.
TurnSpan tokens_of_turn(TurnSpan bytes, const tokenization::Tokens& tokens, std::string_view whole,
                        const tokenization::Pipeline& pipeline);

}  // namespace stoker::models
