#include <fmt/format.h>

#include <stoker/checkpoint/checkpoint.h>
#include <stoker/core/error.h>

#include "checkpoint/layout.h"
#include "checkpoint/manifest.h"
#include "io/files/file.h"

namespace stoker {
namespace {

Manifest read_manifest(const std::filesystem::path& checkpoint) {
  if (!path_exists(checkpoint)) {
    throw IoError("there is no such folder");
  }
  if (!path_exists(checkpoint / Manifest::kFileName)) {
    const bool holds_some = is_folder(checkpoint) && !layout::list_checkpoints(checkpoint).empty();
    throw IoError(holds_some ? "it is a folder of checkpoints; name one of them, or use auto"
                             : "it has no manifest.json");
  }
  InputFile file(checkpoint / Manifest::kFileName);
  if (file.size() > Manifest::kMaxBytes) {
    throw IoError(fmt::format("its manifest has more than {} bytes", Manifest::kMaxBytes));
  }
  return Manifest::parse(file.read_rest(Manifest::kMaxBytes));
}

void verify_files(const std::filesystem::path& checkpoint, const Manifest& manifest) {
  for (const char* required : layout::required_files(manifest.format_version)) {
    if (!manifest.files.contains(required)) {
      throw IoError(fmt::format("its manifest does not list {}", required));
    }
  }
  for (const auto& [name, expected] : manifest.files) {
    if (!path_exists(checkpoint / name)) {
      throw IoError(fmt::format("{} is missing", name));
    }
    const FileDigest found = FileDigest::of(checkpoint / name);
    if (found.bytes != expected.bytes) {
      throw IoError(fmt::format("{} has {} bytes, but was written with {}", name, found.bytes, expected.bytes));
    }
    if (found != expected) {
      throw IoError(fmt::format("{} does not match its checksum", name));
    }
  }
}

}  // namespace

CheckpointInfo verify_checkpoint(const std::filesystem::path& checkpoint) {
  try {
    const Manifest manifest = read_manifest(checkpoint);
    verify_files(checkpoint, manifest);
    return manifest.info;
  } catch (const NewerFormatError& error) {
    throw NewerFormatError(fmt::format("cannot use the checkpoint '{}': {}", to_utf8(checkpoint), error.what()));
  } catch (const Error& error) {
    throw IoError(fmt::format("'{}' is not a whole checkpoint: {}", to_utf8(checkpoint), error.what()));
  }
}

std::optional<std::filesystem::path> get_last_checkpoint(const std::filesystem::path& folder, const Logger& logger) {
  for (auto left = layout::list_checkpoints(folder); !left.empty();) {
    std::filesystem::path newest = left.extract(std::prev(left.end())).mapped();
    try {
      verify_checkpoint(newest);
      return newest;
    } catch (const NewerFormatError&) {
      throw;
    } catch (const IoError& error) {
      logger.warn(error.what());
    }
  }
  return std::nullopt;
}

}  // namespace stoker
