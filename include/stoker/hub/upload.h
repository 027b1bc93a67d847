#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <stoker/hub/connection.h>

namespace stoker::hub {

struct UploadOptions {
  /// The branch, which is made if it is missing.
  std::string revision = "main";
  std::string commit_message = "Upload with Stoker";
  /// Whether a new repository is private; unset leaves it to the Hub. With true, nothing is sent to a public one.
  std::optional<bool> private_repo{};
  /// Shell patterns for paths in the folder to leave out, such as "checkpoint-*". A `*` also matches slashes.
  std::vector<std::string> ignore_patterns{};
  ConnectionOptions connection{};
};

struct UploadResult {
  /// As owner/name.
  std::string model{};
  /// The hash of the commit that holds the files.
  std::string commit{};
  /// False where the branch had these files already, so that no commit was made.
  bool changed = false;
};

/// Puts the files under `folder` into the repository `model` as one commit, making the repository if it is missing.
/// Files that are only in the repository stay. A name without an owner is in the token's own account.
UploadResult upload_folder(const std::string& model, const std::filesystem::path& folder,
                           const UploadOptions& options = {});

}  // namespace stoker::hub
