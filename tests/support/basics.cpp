#include "support/basics.h"

#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

#include "io/files/file.h"
#include "project_paths.h"

namespace stoker::test {

::testing::AssertionResult mentions(const std::string& message, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (message.find(part) == std::string::npos) {
      return ::testing::AssertionFailure() << "'" << part << "' is not in: " << message;
    }
  }
  return ::testing::AssertionSuccess();
}

TempFolder::TempFolder() {
  do {
    path_ = std::filesystem::temp_directory_path() / ("stoker-test-" + std::to_string(std::random_device()()));
  } while (!std::filesystem::create_directory(path_));
}

TempFolder::~TempFolder() {
  try_remove_tree(path_);
}

std::string TempFolder::write(const std::string& name, std::string_view bytes) const {
  std::ofstream(path_ / name, std::ios::binary) << bytes;
  return *this / name;
}

std::string read_bytes(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::string source_path(const std::string& name) {
  return (std::filesystem::path(kSourceFolder) / name).string();
}

bool can_make_links() {
  const TempFolder folder;
  std::error_code refused;
  std::filesystem::create_symlink("target", folder / "link", refused);
  return !kIsWindows || !refused;
}

void set_environment(const std::string& name, const std::optional<std::string>& value) {
#ifdef _WIN32
  ::_putenv_s(name.c_str(), value.value_or("").c_str());
#else
  value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());  // NOLINT(concurrency-mt-unsafe)
#endif
}

}  // namespace stoker::test
