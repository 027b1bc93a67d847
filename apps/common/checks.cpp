#include "common/checks.h"

#include <filesystem>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "runtime/platform/files.h"

namespace app {

void check_at_least(std::string_view flag, int64_t value, int64_t least) {
  if (value < least) {
    throw stoker::ArgumentError(fmt::format("{} must be at least {}, but is {}", flag, least, value));
  }
}

void check_output_file(std::string_view flag, const std::string& path, const std::vector<std::string>& inputs) {
  namespace fs = std::filesystem;
  std::error_code absent;
  for (const std::string& input : inputs) {
    if (fs::equivalent(input, path, absent)) {
      throw stoker::ArgumentError(fmt::format("the results would overwrite '{}'; give another {}", input, flag));
    }
  }
  const fs::file_status status = fs::symlink_status(path, absent);
  fs::path folder = fs::absolute(path, absent).parent_path();
  while (folder.has_relative_path() && !fs::exists(folder, absent)) {
    folder = folder.parent_path();
  }
  if ((fs::exists(status) && !fs::is_regular_file(status)) || !fs::is_directory(folder, absent) ||
      stoker::platform::check_writable(folder)) {
    throw stoker::ArgumentError(
        fmt::format("{} must be a plain file in a folder that can be written, but is '{}'", flag, path));
  }
}

int64_t add_to_checksum(int64_t sum, std::string_view text) {
  for (const char byte : text) {
    sum = ((sum * 257) + static_cast<unsigned char>(byte)) % 1'000'000'000'039;
  }
  return sum;
}

}  // namespace app
