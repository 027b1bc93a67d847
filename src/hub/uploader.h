#pragma once

#include <filesystem>
#include <string>

#include <stoker/hub/upload.h>

#include "hub/session.h"

namespace stoker::hub {

/// Throws an `ArgumentError` for a name that no upload could succeed with.
void check_destination(const std::string& model, const std::string& branch);

/// Commits folders to one branch of one repository.
class Uploader {
 public:
  /// Makes no request. Throws an `IoError` in offline mode, or where there is no token.
  Uploader(std::string model, UploadOptions options, Settings settings);

  /// Makes the repository and the branch, unless an earlier call has.
  void prepare();
  UploadResult upload(const std::filesystem::path& folder, const std::string& message);
  /// Any thread may call it.
  void cancel() { session_.cancel(); }

 private:
  std::string model_;
  UploadOptions options_;
  Session session_;
  bool is_prepared_ = false;
};

}  // namespace stoker::hub
