#pragma once

#include <string_view>

namespace stoker {

/// Throws an `ArgumentError` that says what to do instead, where `name` is an argument that only Hugging Face has.
void refuse_hugging_face_argument(std::string_view name);

}  // namespace stoker
