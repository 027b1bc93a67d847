#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>

#include <stoker/core/logger.h>

namespace stoker::hub {

/// How to reach the Hub. What is unset comes from the environment, as it does in Python's `huggingface_hub`.
struct ConnectionOptions {
  /// Unset is HF_ENDPOINT, or else the Hugging Face Hub.
  std::optional<std::string> endpoint{};
  /// Unset is HF_TOKEN, or else the file that `hf auth login` writes. An empty one sends none.
  std::optional<std::string> token{};
  /// Makes no request. Unset is HF_HUB_OFFLINE.
  std::optional<bool> offline{};
  /// How long the server may stay silent. Unset is HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT, or else 10 seconds.
  std::optional<std::chrono::milliseconds> timeout{};
  /// After a failure that may pass, such as a lost connection or a busy server.
  int64_t max_retries = 5;
  /// Before the first retry. It doubles, up to eight times this.
  std::chrono::milliseconds retry_delay{1000};
  /// Where to show progress: a bar on a terminal, and a line every 10 seconds otherwise. Null shows none.
  std::FILE* progress = stderr;
  /// Is warned of retries, and of cached files that stand in for the Hub's.
  Logger logger{};
};

}  // namespace stoker::hub
