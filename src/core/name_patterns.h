#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// Returns whether `glob` matches consecutive whole parts of the dotted `name`.
bool name_matches(const std::string& name, std::string_view glob);
bool name_matches_any(const std::string& name, const std::vector<std::string>& globs);

/// Throws an `ArgumentError` that says that `pattern` matches no `what`. It suggests a part of a name, or a word.
[[noreturn]] void fail_to_match(const std::string& pattern, std::string_view what,
                                const std::vector<std::string>& names, std::vector<std::string> words);
/// Calls `fail_to_match` unless each pattern matches one of `names`.
void require_matches(const std::vector<std::string>& patterns, const std::vector<std::string>& names,
                     std::string_view what);

}  // namespace stoker
