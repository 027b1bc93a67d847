#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include <torch/torch.h>

#include <stoker/stoker.h>

#include "support/basics.h"

namespace stoker::test {

/// Whether the shapes are equal, and no element differs by more than `tolerance`.
::testing::AssertionResult are_close(const at::Tensor& actual, const at::Tensor& expected, double tolerance = 0);
::testing::AssertionResult are_close(const TensorDict& actual, const TensorDict& expected, double tolerance = 0);
::testing::AssertionResult are_close(const std::vector<double>& actual, const std::vector<double>& expected,
                                     double tolerance = 1e-12);

std::vector<int64_t> to_vector(const at::Tensor& tensor);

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
