#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include <stoker/core/model_source.h>
#include <stoker/hub/connection.h>

namespace stoker::hub {

struct DownloadOptions {
  /// A branch, a tag or a whole commit hash.
  std::string revision = "main";
  /// Unset is HF_HUB_CACHE, or else "hub" in HF_HOME, which is ~/.cache/huggingface by default.
  std::optional<std::filesystem::path> cache_dir{};
  ConnectionOptions connection{};
};

/// Where `file` of `model` lies in the Hugging Face cache, after downloading it if need be. Throws an `IoError` where
/// there is no such model or file, or it is neither cached nor within reach.
std::filesystem::path download(const std::string& model, const std::string& file, const DownloadOptions& options = {});

/// The Hub, for `from_pretrained`. It takes all files of a model from the commit that it saw first, even if the branch
/// moves on. Threads may share one, and take turns.
class Source : public ModelSource {
 public:
  /// Reads the environment, and makes no request.
  explicit Source(const DownloadOptions& options = {});
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() override;

  /// Where the Hub cannot be asked, a file that a cached model lacks counts as absent, with a warning.
  std::optional<std::filesystem::path> find(const std::string& model, const std::string& file) override;

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace stoker::hub
