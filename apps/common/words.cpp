#include "common/words.h"

#include <filesystem>

#include "core/messages/text.h"

namespace app {

std::string lower_case(std::string_view text) {
  return stoker::to_lower(text);
}

std::string extension_of(const std::string& path) {
  return lower_case(std::filesystem::path(path).extension().string());
}

std::string first_of(const std::vector<std::string>& names) {
  return stoker::join_first(names);
}

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> parts;
  for (const std::string& part : stoker::split(text, ",")) {
    if (!stoker::trim(part).empty()) {
      parts.emplace_back(stoker::trim(part));
    }
  }
  return parts;
}

}  // namespace app
