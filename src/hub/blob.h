#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "hub/cache.h"
#include "hub/session.h"
#include "io/files/file.h"
#include "runtime/platform/file_lock.h"

namespace stoker::hub {

struct RemoteFile {
  std::string name{};
  std::string url{};
  std::string etag{};
  std::optional<uint64_t> size{};
};

/// Takes the same lock as Python, so that only one of many processes downloads a blob. It waits for as long as that
/// download keeps growing.
class BlobLock {
 public:
  BlobLock(const Session& session, const ModelCache& cache, const RemoteFile& remote);

 private:
  bool try_lock(const std::filesystem::path& path);

  std::unique_ptr<platform::FileLock> lock_;
};

/// Resumes from what an earlier attempt left. `blob` appears only once it is complete and matches its hash.
void download_blob(Session& session, const RemoteFile& remote, const std::filesystem::path& blob);

}  // namespace stoker::hub
