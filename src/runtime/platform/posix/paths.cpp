#include "runtime/platform/paths.h"

#include <fnmatch.h>

namespace stoker {

std::string to_utf8(const std::filesystem::path& path) {
  return path.native();
}

std::filesystem::path path_from_utf8(std::string_view text) {
  return text;
}

std::filesystem::path platform::extended(const std::filesystem::path& path) {
  return path;
}

bool platform::matches_glob(const std::string& name, const std::string& pattern) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

const char* platform::home_variable() {
  return "HOME";
}

}  // namespace stoker
