#include "hub/blob.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "hub/digest.h"
#include "hub/names.h"
#include "hub/transfer_bar.h"
#include "io/files/file.h"

namespace stoker::hub {
namespace {

namespace fs = std::filesystem;

/// Python puts a random word between the blob's name and ".incomplete".
uint64_t bytes_arrived(const fs::path& blob) {
  uint64_t total = 0;
  for (const std::string& name : list_folder(blob.parent_path())) {
    total += name.starts_with(to_utf8(blob.filename())) ? size_or_zero(blob.parent_path() / name) : 0;
  }
  return total;
}

/// Writes at offsets rather than appending, so that where locks do not work, two writers only repeat each other.
class PartialFile {
 public:
  explicit PartialFile(fs::path path) : path_(std::move(path)) {
    make_writable_folder(path_.parent_path());
    file_ = open_or_fail("write", path_, platform::OpenMode::Update);
    std::setvbuf(file_.get(), nullptr, _IONBF, 0);  // Others judge the download's progress by the file's size.
  }

  void write(uint64_t offset, std::string_view bytes) const {
    if (platform::seek(file_.get(), offset) || std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) < bytes.size()) {
      fail_on_file("write", path_);
    }
  }

  void sync() const {
    if (const std::error_code error = platform::sync_to_disk(file_.get())) {
      fail_on_file("write", path_, error);
    }
  }

 private:
  fs::path path_;
  platform::File file_;
};

/// Returns where the body belongs in the file. A server may ignore the range, and send it all.
uint64_t start_of_body(const Response& head, uint64_t asked) {
  if (head.status != 206) {
    return 0;
  }
  if (!head.header("content-range").starts_with(fmt::format("bytes {}-", asked))) {
    throw IoError("the server sent another part of the file than the one asked for");
  }
  return asked;
}

void fill(Session& session, const RemoteFile& remote, const fs::path& path) {
  const PartialFile file(path);
  TransferBar bar(session.settings().progress, remote.name, remote.size);
  uint64_t held = size_or_zero(path);
  const auto attempt = [&] {
    const uint64_t asked = remote.size ? held : 0;
    if (remote.size && asked >= *remote.size) {
      return;
    }
    std::optional<uint64_t> offset;
    Request request{.url = remote.url, .receive = [&](const Response& head, std::string_view bytes) {
                      const uint64_t start = offset ? *offset : start_of_body(head, asked);
                      if (start + bytes.size() > remote.size.value_or(UINT64_MAX)) {
                        throw IoError("the server sent more bytes than it said the file has");
                      }
                      file.write(start, bytes);
                      offset = start + bytes.size();
                      held = std::max(held, *offset);
                      bar.update(*offset);
                    }};
    if (asked > 0) {
      request.headers = {fmt::format("Range: bytes={}-", asked)};
    }
    session.check(session.send(request));
    if (held < remote.size.value_or(0)) {
      throw TransientError(fmt::format("only {} of {} bytes arrived", held, remote.size.value_or(0)));
    }
  };
  uint64_t held_before = held;
  session.retry(attempt, [&] { return std::exchange(held_before, held) < held; });
  file.sync();
}

/// A mirror's ETag may be the plain SHA-1 of the file, or no hash at all.
bool is_intact(const RemoteFile& remote, const fs::path& path) {
  if (remote.size && size_or_zero(path) != *remote.size) {
    return false;
  }
  const auto matches = [&](HashKind kind) { return hash_file(kind, path) == remote.etag; };
  if (is_sha256(remote.etag)) {
    return matches(HashKind::Sha256) || matches(HashKind::GitBlobSha256);
  }
  return !is_sha1(remote.etag) || matches(HashKind::GitBlob) || matches(HashKind::Sha1);
}

}  // namespace

BlobLock::BlobLock(const Session& session, const ModelCache& cache, const RemoteFile& remote) {
  using Clock = std::chrono::steady_clock;
  const fs::path path = cache.lock(remote.etag);
  make_writable_folder(path.parent_path());
  if (try_lock(path)) {
    return;
  }
  session.settings().logger.info(fmt::format("waiting for another program that is downloading {}", remote.name));
  // The wait is long enough for the other process's own retries, and for it to check a large file.
  const auto patience = 30 * session.settings().transfer_timeout;
  Clock::time_point deadline = Clock::now() + patience;
  for (uint64_t seen = 0; !try_lock(path);) {
    if (const uint64_t arrived = bytes_arrived(cache.blob(remote.etag)); std::exchange(seen, arrived) != arrived) {
      deadline = Clock::now() + patience;
    } else if (Clock::now() > deadline) {
      throw IoError(fmt::format("another program holds '{}', and its download has stalled; end it", to_utf8(path)));
    }
    session.pause(std::chrono::milliseconds(50));
  }
}

bool BlobLock::try_lock(const fs::path& path) {
  std::error_code error;
  lock_ = platform::FileLock::try_lock(path, error);
  if (error) {
    fail_on_file("write", path, error);
  }
  return lock_ && lock_->is_on(path);  // Python may delete the file as it releases the lock.
}

void download_blob(Session& session, const RemoteFile& remote, const fs::path& blob) {
  const fs::path partial = fs::path(blob) += ".incomplete";
  for (int round = 0; round < 2; ++round) {  // The damage may be in what an earlier try left.
    fill(session, remote, partial);
    if (path_exists(blob)) {  // Where locks do not work, another process may have finished first.
      remove_tree(partial);
      return;
    }
    if (is_intact(remote, partial)) {
      rename_durably(partial, blob);
      return;
    }
    remove_tree(partial);
  }
  throw IoError("it arrived damaged twice: its bytes do not match the hash that the server gave");
}

}  // namespace stoker::hub
