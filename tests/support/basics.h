#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

// These helpers need no LibTorch, so that the platform layer's tests build without it.
namespace stoker::test {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

::testing::AssertionResult mentions(const std::string& message, std::initializer_list<std::string_view> parts);

/// Whether `action` throws an `E` whose message has every one of `parts`.
template <class E, class Action>
::testing::AssertionResult fails(const Action& action, std::initializer_list<std::string_view> parts) {
  try {
    static_cast<void>(action());
  } catch (const E& error) {
    return mentions(error.what(), parts);
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  std::string path() const { return path_.string(); }
  std::string operator/(const std::string& name) const { return (path_ / name).string(); }
  /// Returns the file's path.
  std::string write(const std::string& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

std::string read_bytes(const std::filesystem::path& path);
/// A file of the repository.
std::string source_path(const std::string& name);

#ifdef _WIN32
inline constexpr bool kIsWindows = true;
#else
inline constexpr bool kIsWindows = false;
#endif

/// On Windows, only administrators and developer mode may.
bool can_make_links();

/// Sets an environment variable of this process, or removes it. No other thread may read the environment meanwhile.
void set_environment(const std::string& name, const std::optional<std::string>& value);

}  // namespace stoker::test
