#pragma once

#include <cstdlib>
#include <map>
#include <optional>
#include <string>

#include <stoker/hub/connection.h>

#include "hub/mock_hub.h"
#include "support/testing.h"

namespace stoker::test {

/// Gives each test a hub and a home of its own, and hides what the environment holds, so that none reaches another
/// host.
class WithMockHub : public ::testing::Test {
 public:
  ~WithMockHub() override {
    for (const auto& [name, value] : earlier_) {
      set_environment(name, value);
    }
  }

 protected:
  WithMockHub() {
    for (const char* name :
         {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE",
          "XDG_CACHE_HOME", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT",
          "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_DISABLE_PROGRESS_BARS", "http_proxy", "https_proxy", "HTTPS_PROXY",
          "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"}) {
      set_variable(name, std::nullopt);
    }
    set_variable("HF_ENDPOINT", mock.url());
    set_variable("HF_HOME", home.path());
    set_variable("HOME", home.path());
    set_variable("USERPROFILE", home.path());
  }

  void set_variable(const std::string& name, const std::optional<std::string>& value) {
    const char* now = std::getenv(name.c_str());
    earlier_.emplace(name, now == nullptr ? std::nullopt : std::optional<std::string>(now));
    set_environment(name, value);
  }

  /// Two quick retries, and no output.
  hub::ConnectionOptions connection() const {
    return {.max_retries = 2,
            .retry_delay = std::chrono::milliseconds(1),
            .progress = nullptr,
            .logger = Logger(log.logger())};
  }

  /// No two stretches are alike, so a piece in the wrong place shows.
  static std::string varied_bytes(size_t count) {
    std::string bytes;
    for (int i = 0; bytes.size() < count; ++i) {
      bytes += std::to_string(i) + static_cast<char>(i);
    }
    return bytes.substr(0, count);
  }

  TempFolder home;
  LogCapture log;
  MockHub mock;

 private:
  std::map<std::string, std::optional<std::string>> earlier_;
};

}  // namespace stoker::test
