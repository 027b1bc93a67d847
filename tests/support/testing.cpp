#include "support/testing.h"

#include <cmath>

#include <spdlog/logger.h>
#include <spdlog/sinks/ostream_sink.h>

namespace stoker::test {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

AssertionResult are_close(const at::Tensor& actual, const at::Tensor& expected, double tolerance) {
  if (!actual.defined() || actual.sizes() != expected.sizes()) {
    return AssertionFailure() << describe(actual) << " is not " << describe(expected);
  }
  const at::Tensor errors = (actual.to(at::kComplexDouble) - expected.to(at::kComplexDouble)).abs();
  const double worst = errors.numel() > 0 ? errors.max().item<double>() : 0;
  return worst <= tolerance ? AssertionSuccess() : AssertionFailure() << "they differ by " << worst;
}

AssertionResult are_close(const TensorDict& actual, const TensorDict& expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return AssertionFailure() << describe(actual) << " is not " << describe(expected);
  }
  for (const auto& [name, tensor] : expected) {
    if (AssertionResult result = are_close(actual.find(name), tensor, tolerance); !result) {
      return result << " at " << name;
    }
  }
  return AssertionSuccess();
}

AssertionResult are_close(const std::vector<double>& actual, const std::vector<double>& expected, double tolerance) {
  return are_close(at::tensor(actual), at::tensor(expected), tolerance)
         << ": " << ::testing::PrintToString(actual) << " against " << ::testing::PrintToString(expected);
}

std::vector<int64_t> to_vector(const at::Tensor& tensor) {
  const at::Tensor flat = tensor.to(at::kLong).flatten().contiguous();
  return {flat.const_data_ptr<int64_t>(), flat.const_data_ptr<int64_t>() + flat.numel()};
}

LogCapture::LogCapture()
    : logger_(std::make_shared<spdlog::logger>("test", std::make_shared<spdlog::sinks::ostream_sink_mt>(stream_))) {
  logger_->set_pattern("%l: %v");
}

int LogCapture::count(std::string_view part) const {
  const std::string all = text();
  int found = 0;
  for (size_t at = all.find(part); at != std::string::npos; at = all.find(part, at + 1)) {
    ++found;
  }
  return found;
}

}  // namespace stoker::test
