#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace stoker {

// On Windows, `path::string()` and `path(std::string)` go through a code page that may lack a name's characters.

/// Returns the path for a message or a stored name.
std::string to_utf8(const std::filesystem::path& path);
std::filesystem::path path_from_utf8(std::string_view text);

namespace platform {

/// Returns the spelling of `path` to hand to the system. On Windows, that lifts the limit of 260 characters.
std::filesystem::path extended(const std::filesystem::path& path);

/// Returns whether `name` matches a shell pattern, in which `*` also matches a slash.
bool matches_glob(const std::string& name, const std::string& pattern);

/// Returns the name of the environment variable that holds the user's home folder.
const char* home_variable();

}  // namespace platform
}  // namespace stoker
