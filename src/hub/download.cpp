#include <mutex>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/hub/download.h>

#include "hub/downloader.h"

namespace stoker::hub {

std::filesystem::path download(const std::string& model, const std::string& file, const DownloadOptions& options) {
  Downloader downloader(options);
  const Lookup found = downloader.find(model, file);
  if (!found.path) {
    throw IoError(fmt::format("{}: {}", downloader.failure(model, file),
                              found.doubt.empty() ? "the model has no such file" : found.doubt));
  }
  return *found.path;
}

struct Source::Impl {
  explicit Impl(const DownloadOptions& options) : downloader(options) {}

  std::mutex mutex;
  Downloader downloader;
};

Source::Source(const DownloadOptions& options) : impl_(std::make_unique<Impl>(options)) {}

Source::~Source() = default;

std::optional<std::filesystem::path> Source::find(const std::string& model, const std::string& file) {
  const std::scoped_lock lock(impl_->mutex);
  const Lookup found = impl_->downloader.find(model, file);
  if (!found.doubt.empty()) {
    impl_->downloader.logger().warn(fmt::format("taking '{}' to have no '{}': {}", model, file, found.doubt));
  }
  return found.path;
}

}  // namespace stoker::hub
