#include "hub/push_queue.h"

#include <functional>
#include <random>
#include <system_error>

#include <fmt/format.h>

#include "core/messages/rethrow.h"
#include "hub/forwarding_logger.h"
#include "io/files/file.h"

namespace stoker::hub {
namespace {

Settings background_settings(ConnectionOptions connection, std::function<void(std::string)> warn) {
  connection.progress = nullptr;
  connection.logger = forwarding_logger(std::move(warn));
  return Settings::for_upload(connection);
}

}  // namespace

StagingFolder::StagingFolder(const std::filesystem::path& parent) {
  make_writable_folder(parent);
  // The next run in an output_dir sweeps away what a crash leaves under such a name.
  path_ = parent / fmt::format(".hub-{:08x}{}", std::random_device()(), kPartialSuffix);
  std::error_code error;
  if (std::filesystem::create_directory(platform::extended(path_), error)) {
    std::filesystem::permissions(platform::extended(path_), std::filesystem::perms::owner_all, error);
  } else {
    fail_on_file("make the folder", path_, error ? error : std::make_error_code(std::errc::file_exists));
  }
}

StagingFolder::~StagingFolder() {
  try_remove_tree(path_);
}

PushQueue::PushQueue(const std::string& model, const UploadOptions& options)
    : model_(model),
      uploader_(model, options,
                background_settings(options.connection,
                                    [this](std::string text) { note(LogLevel::Warning, std::move(text)); })),
      thread_([this] { work(); }) {}

PushQueue::~PushQueue() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  uploader_.cancel();
  thread_.join();
}

void PushQueue::add(Push push) {
  const std::scoped_lock lock(mutex_);
  waiting_ = std::move(push);
  changed_.notify_all();
}

void PushQueue::wait(const Logger& logger) {
  for (bool is_done = false; !is_done;) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return !notes_.empty() || (!is_working_ && !waiting_); });
      is_done = !is_working_ && !waiting_;
    }
    report(logger);
  }
}

void PushQueue::report(const Logger& logger) {
  std::unique_lock lock(mutex_);
  const auto notes = std::exchange(notes_, {});
  lock.unlock();
  for (const auto& [level, text] : notes) {
    logger.log(level, text);
  }
}

void PushQueue::note(LogLevel level, std::string text) {
  const std::scoped_lock lock(mutex_);
  notes_.emplace_back(level, std::move(text));
  changed_.notify_all();
}

void PushQueue::work() {
  try {
    uploader_.prepare();
  } catch (...) {
    note(LogLevel::Warning, fmt::format("cannot prepare '{}' on the Hub, and each push will try again: {}", model_,
                                        current_error_message()));
  }
  while (const std::optional<Push> push = next()) {
    send(*push);
  }
}

std::optional<Push> PushQueue::next() {
  std::unique_lock lock(mutex_);
  is_working_ = false;
  changed_.notify_all();
  changed_.wait(lock, [this] { return is_stopping_ || waiting_; });
  is_working_ = !is_stopping_;
  return is_stopping_ ? std::nullopt : std::exchange(waiting_, std::nullopt);
}

void PushQueue::send(const Push& push) {
  try {
    const UploadResult result = uploader_.upload(push.folder->path(), push.message);
    note(LogLevel::Info, fmt::format("step {} is on the Hub, in commit {} of '{}'", push.step,
                                     result.commit.substr(0, 7), result.model));
  } catch (...) {
    note(LogLevel::Warning,
         fmt::format("pushing step {} to '{}' failed: {}", push.step, model_, current_error_message()));
  }
}

}  // namespace stoker::hub
