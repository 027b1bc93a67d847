#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <torch/torch.h>

#include <stoker/stoker.h>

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
    action();
  } catch (const E& error) {
    return mentions(error.what(), parts);
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

/// Whether the shapes are equal, and no element differs by more than `tolerance`.
::testing::AssertionResult are_close(const at::Tensor& actual, const at::Tensor& expected, double tolerance = 0);
::testing::AssertionResult are_close(const TensorDict& actual, const TensorDict& expected, double tolerance = 0);
::testing::AssertionResult are_close(const std::vector<double>& actual, const std::vector<double>& expected,
                                     double tolerance = 1e-12);

std::vector<int64_t> to_vector(const at::Tensor& tensor);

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

std::string read_bytes(const std::string& path);
/// A file of the repository.
std::string source_path(const std::string& name);

/// A spdlog logger whose messages can be read back, as "level: text" lines.
class LogCapture {
 public:
  LogCapture();
  const std::shared_ptr<spdlog::logger>& logger() const { return logger_; }
  std::string text() const { return stream_.str(); }
  int count(std::string_view part) const;

 private:
  std::ostringstream stream_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace stoker::test
