#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// Without the white space at its ends, which is Unicode's, as in Python.
std::string_view strip_spaces(std::string_view text);
/// What stands between white space.
std::vector<std::string> split_words(std::string_view text);
/// Words and punctuation, as the mteval-v13a script and sacreBLEU cut them.
std::vector<std::string> tokenize_13a(std::string_view text);

}  // namespace stoker
