#pragma once

#include <string>
#include <string_view>

namespace stoker {

std::string encode_base64(std::string_view bytes);
/// `what` names the text in the `ArgumentError`.
std::string decode_base64(std::string_view text, std::string_view what);

}  // namespace stoker
