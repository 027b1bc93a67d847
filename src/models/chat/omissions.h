#pragma once

#include <string_view>

#include <stoker/models/chat.h>

namespace stoker::models {

/// Returns whether a template left words of a message, or a tool call, out of `rendered`. Earlier turns of the
/// assistant's may lose words, since templates drop their thoughts on purpose.
bool omits_content(const Chat& chat, std::string_view rendered);

}  // namespace stoker::models
