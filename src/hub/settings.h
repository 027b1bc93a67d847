#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <string>

#include <stoker/core/logger.h>
#include <stoker/hub/connection.h>

#include "hub/url.h"

namespace stoker::hub {

/// An empty path selects libcurl's default.
struct Certificates {
  std::string file{};
  std::string folder{};
};

Certificates certificates_of_environment();
/// Returns the first of these environment variables that is set and not empty.
std::optional<std::string> variable(std::initializer_list<const char*> names);

/// Holds `ConnectionOptions` with the environment filled in.
struct Settings {
  /// It has no trailing slash.
  Url endpoint{};
  std::string token{};
  bool offline = false;
  std::chrono::milliseconds lookup_timeout{};
  std::chrono::milliseconds transfer_timeout{};
  int64_t max_retries = 0;
  std::chrono::milliseconds retry_delay{};
  std::FILE* progress = nullptr;
  Certificates certificates{};
  Logger logger;

  static Settings for_download(const ConnectionOptions& options);
  /// An upload needs the token, so HF_HUB_DISABLE_IMPLICIT_TOKEN does not hold it back.
  static Settings for_upload(const ConnectionOptions& options);
};

std::filesystem::path default_cache_folder();

}  // namespace stoker::hub
